"""Folders that a request names."""

from longwatch.errors import Code, Invalid
from longwatch.text import one_line


def require_absolute(*paths: str | None) -> None:
    """The caller's current folder is not ours, so a relative path would name some other place."""
    for path in paths:
        if path is not None and not path.startswith(("/", "~")):
            raise Invalid(Code.BAD_PATH, "'{}' is not an absolute path; give the whole path", one_line(path))
