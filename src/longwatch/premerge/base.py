"""What a change is measured against."""

import os
from pathlib import Path

from msgspec import Struct

from longwatch.errors import Code, NotFound
from longwatch.texts import Phrase
from longwatch.workspace.repository import Repository

_REMOTE_DEFAULT = "refs/remotes/origin/HEAD"
_MAIN_BRANCHES = (
    *(_REMOTE_DEFAULT, "refs/remotes/origin/main", "refs/remotes/origin/master"),
    *("refs/heads/main", "refs/heads/master", "refs/heads/trunk"),
)


class Base(Struct, frozen=True):
    name: str
    commit: str


def find_base(repository: Repository, name: str | None) -> Base:
    """The named commit, or else the main branch as the remote has it, or else as it is here."""
    if name is None:
        fields = "--format=%(refname) %(objectname) %(symref:short) %(refname:short)"
        rows = map(str.split, repository.reader.text("for-each-ref", fields, *_MAIN_BRANCHES).splitlines())
        known = {ref: Base(short, commit) for ref, commit, short, *_ in rows}
        # A clone of someone's checkout takes their branch for the default, which would hide the whole change.
        default, branch = known.get(_REMOTE_DEFAULT), repository.branch()
        is_own = default and default.name == f"origin/{branch}" and f"refs/heads/{branch}" not in known
        if is_own and (len(known) > 1 or _is_shallow(repository)):
            del known[_REMOTE_DEFAULT]
        if base := next((known[ref] for ref in _MAIN_BRANCHES if ref in known), None):
            return base
    elif commit := repository.resolve(name):
        return Base(name, commit)
    repository.tip()  # having no commits at all is the better explanation
    cause = Phrase("there is no main branch") if name is None else Phrase("the base {!r} is unknown", name)
    message = "{}; {}"
    raise NotFound(
        Code.UNKNOWN_BASE, message, cause, _remedy(repository, "name a branch or commit with --base")
    )


def merge_base(repository: Repository, base: Base, head: str) -> str:
    if commit := repository.reader.attempt("merge-base", base.commit, head, ok=(0, 1)).stdout:
        return commit.decode().strip()
    remedy = _remedy(repository, "name another with --base")
    raise NotFound(Code.NO_MERGE_BASE, "HEAD shares no history with the base {}; {}", base.name, remedy)


def personal_settings(repository: Repository) -> dict[str, str]:
    """The few of the user's git settings that decide what they would commit. None names a program."""
    names = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
    git = repository.reader.using(None, None, **{name: os.environ.get(name, "") for name in names})
    found = git.attempt("config", "-z", "--get-regexp", r"^core\.(excludesfile|autocrlf|whitespace)$").stdout
    pairs = (entry.partition("\n") for entry in os.fsdecode(found).split("\0") if entry)
    settings = {key: value for key, _, value in pairs}
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    excludes = repository.root / os.path.expanduser(settings.get("core.excludesfile") or default)
    return settings | {"core.excludesfile": str(excludes)}


def _remedy(repository: Repository, usual: str) -> str:
    if _is_shallow(repository):
        return f"this clone is shallow, so run `git fetch --unshallow origin BASE:BASE`, or {usual}"
    return usual


def _is_shallow(repository: Repository) -> bool:
    return (repository.common / "shallow").exists()
