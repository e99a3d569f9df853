"""Folders that a request names."""

from longwatch.errors import Code, Invalid
from longwatch.text import one_line


def require_absolute(*paths: str | None) -> None:
    """Refuse a relative path, since the caller's current folder is not ours."""
    for path in paths:
        if path is not None and not path.startswith(("/", "~")):
            raise Invalid(Code.BAD_PATH, "'{}' is not an absolute path; give the whole path", one_line(path))
