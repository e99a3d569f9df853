"""What a change is measured against."""

from msgspec import Struct

from longwatch.errors import Code, NotFound
from longwatch.texts import Phrase
from longwatch.workspace.ignoring import global_ignore_file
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
        if is_own and (len(known) > 1 or repository.is_shallow):
            del known[_REMOTE_DEFAULT]
        if base := next((known[ref] for ref in _MAIN_BRANCHES if ref in known), None):
            return base
    elif commit := repository.resolve(name):
        return Base(name, commit)
    repository.tip()  # having no commits at all is the better explanation
    cause = Phrase("there is no main branch") if name is None else Phrase("the base {!r} is unknown", name)
    remedy = _remedy(repository, Phrase("name a branch or commit with --base"))
    raise NotFound(Code.UNKNOWN_BASE, "{}; {}", cause, remedy)


def merge_base(repository: Repository, base: Base, head: str) -> str:
    if commit := repository.merge_base(base.commit, head):
        return commit
    remedy = _remedy(repository, Phrase("name another with --base"))
    raise NotFound(Code.NO_MERGE_BASE, "HEAD shares no history with the base {}; {}", base.name, remedy)


def personal_settings(repository: Repository) -> dict[str, str]:
    """The few of the user's git settings that decide what they would commit. None names a program."""
    found = repository.settings
    settings = {key: found[key] for key in ("core.autocrlf", "core.whitespace") if key in found}
    return settings | {"core.excludesfile": str(global_ignore_file(repository.root))}


def _remedy(repository: Repository, usual: str) -> str:
    if repository.is_shallow:
        return Phrase("this clone is shallow, so run `git fetch --unshallow origin BASE:BASE`, or {}", usual)
    return usual
