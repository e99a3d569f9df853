"""What is ignored in a folder, which is the owner's to say.

It is what git ignores by any of its sources, and what tools leave behind, also where there is no git. A file
that the owner's repository tracks is never ignored. All sources are rewritten as one ignore file at the top
of the folder, the rules. Rules can be kept, so that later edits of ignore files change nothing, and they hold
for any other copy of the folder. Git does the matching.
"""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from longwatch.workspace.folders import folders_above
from longwatch.workspace.git import join, split
from longwatch.workspace.objects import Store
from longwatch.workspace.owners_git import owner_settings
from longwatch.workspace.repository import Repository

# Left by tools, and often missing from .gitignore.
TOOLS = (
    *("__pycache__/", "*.pyc", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", ".tox/"),
    *(".nox/", ".venv/", "*.egg-info/", ".coverage", "htmlcov/", "node_modules/", ".gradle/", ".DS_Store"),
    *("/coverage.xml", ".nyc_output/", ".eslintcache", "*.tsbuildinfo", ".longwatch-landing-*/"),
)
TOOL_RULES = "".join(f"{pattern}\n" for pattern in TOOLS).encode()
SKIP_TOOLS = tuple(f"--exclude={pattern}" for pattern in TOOLS)
# Git reads each folder's own file. One that lists itself could otherwise hide files and leave no trace.
FOLLOW_IGNORE_FILES = ("--exclude-per-directory=.gitignore", *SKIP_TOOLS, "--exclude=!.gitignore")
EVERYTHING = b"# The folder itself is ignored, so no ignore file in it counts.\n*\n"
# A virtual environment under any name, and a cache that says so, as Cargo's `target` does.
MARKERS = (b"pyvenv.cfg", b"CACHEDIR.TAG")
_MOST_REMEMBERED = 500  # paths in one question


class Ignoring:
    """Answers for paths relative to the owner's folder, whether or not they exist there."""

    def __init__(self, store: Store, folder: Path, rules: bytes) -> None:
        self._store, self._folder, self.rules = store, folder.resolve(), rules

    def ignored(self, paths: Iterable[bytes]) -> set[bytes]:
        """A folder's path ends in a slash. It is ignored if all that is or could be in it is."""
        if not (matched := self.matched(paths)):
            return set()
        tracked = tracked_files(self._folder, folders_above(matched))
        holders = _holders(tracked)
        return {
            path
            for path in matched
            if (path[:-1] not in holders if path[-1:] == b"/" else path not in tracked)
        }

    def matched(self, paths: Iterable[bytes]) -> frozenset[bytes]:
        """Those that would be ignored if nothing were tracked."""
        return _matching(self._store.path, self.rules, frozenset(paths))

    def roots(self, candidates: Iterable[bytes]) -> list[bytes]:
        """The outermost ignored files and folders at or below the candidates, without looking inside them."""
        found, level = set(), set(candidates)
        while level:
            found |= (ignored := self.ignored(level))
            level = {
                inner for path in level - ignored if path.endswith(b"/") for inner in self._listing(path)
            }
        return sorted(path.removesuffix(b"/") for path in found)

    def _listing(self, path: bytes) -> Iterator[bytes]:
        with suppress(OSError), os.scandir(os.path.join(bytes(self._folder), path)) as entries:
            for entry in entries:
                if entry.name != b".git":
                    yield path + entry.name + b"/" * entry.is_dir(follow_symlinks=False)


def read_rules(store: Store, folder: Path, instead: Mapping[bytes, bytes] | None = None) -> bytes:
    """The folder's rules as they are now, but with `instead` for the content of those ignore files."""
    folder, texts = folder.resolve(), dict(instead or {})
    outer, nested, marked = outer_rules(store, folder), {b""}, set[bytes]()
    if outer == EVERYTHING:
        return outer

    def rules() -> bytes:
        files = sorted(texts, key=lambda path: (path.count(b"/"), path))  # the deepest has the last word
        own = (_below(os.path.dirname(path), texts[path]) for path in files)
        tools = (b"/%s/\n" % _quoted(path) for path in sorted(marked))
        return b"".join((outer, nested_rules(folder, nested - {b""}), *own, *tools, TOOL_RULES))

    def look(top: bytes, flags: Iterable[str]) -> Iterator[bytes]:
        """Git lists another repository without entering it."""
        root = folder / os.fsdecode(top)
        git = store.git.using(root, GIT_WORK_TREE=root, GIT_INDEX_FILE=scratch / "no-index")
        for path in git.paths("ls-files", "--others", *flags):
            if path.endswith(b"/"):
                nested.add(inner := os.path.join(top, path[:-1]))
                yield from look(inner, FOLLOW_IGNORE_FILES)
            elif path.endswith((b".gitignore", *MARKERS)):
                yield os.path.join(top, path)

    with store.scratch() as scratch:
        (file := scratch / "rules").write_bytes(outer)
        found = set(look(b"", [*FOLLOW_IGNORE_FILES, f"--exclude-from={file}"]))
        if instead:  # the files as they are may hide folders whose own rules count
            file.write_bytes(rules())
            found.update(look(b"", [f"--exclude-from={file}", "--exclude=!.gitignore"]))
    for path in found - texts.keys():
        parent, name = os.path.split(path)
        if name == b".gitignore" and not (file := folder / os.fsdecode(path)).is_symlink():
            texts[path] = _read(file)
        elif name in MARKERS and parent:
            marked.add(parent)
    if marked:
        marked -= folders_above(tracked_files(folder, nested))
    return rules()


def outer_rules(store: Store, folder: Path) -> bytes:
    """From the sources outside the folder: the global file, `info/exclude` and the folders above."""
    repository = Repository.find(folder)
    personal = _read(global_ignore_file(folder))
    if repository is None:
        return _below(b"", personal)
    parts = [os.fsencode(part) for part in folder.relative_to(repository.root).parts]
    rules = whole = _below(b"", personal) + _below(b"", _read(repository.common / "info/exclude"))
    for depth, part in enumerate(parts):
        above = b"/".join(parts[:depth])
        file = repository.root / os.fsdecode(above) / ".gitignore"
        text = b"" if file.is_symlink() else _read(file)
        whole += _below(above, text)
        rules = b"".join(line for pattern in _patterns(rules + text) for line in _entering(part, pattern))
    itself = b"/".join(parts) + b"/"
    if parts and (covered := _matching(store.path, whole, frozenset([itself, itself + b"any file"]))):
        # A repository that tracks nothing here, such as one for dotfiles, may well ignore all of it.
        if not tracked_files(folder):
            return _below(b"", personal)
        if itself in covered:
            return EVERYTHING
    return rules


def nested_rules(folder: Path, nested: Iterable[bytes]) -> bytes:
    """From `info/exclude` in the repositories at these paths."""
    found = ((path, Repository.at(folder / os.fsdecode(path))) for path in sorted(nested))
    return b"".join(
        _below(path.rstrip(b"/"), _read(each.common / "info/exclude")) for path, each in found if each
    )


def global_ignore_file(folder: Path) -> Path:
    default = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    repository = Repository.find(folder)
    named = (repository.settings if repository else owner_settings()).get("core.excludesfile")
    return (repository.root if repository else folder) / os.path.expanduser(named or default)


def tracked_files(folder: Path, inner: Iterable[bytes] = ()) -> frozenset[bytes]:
    """What the folder's repository tracks in it, and so do any repositories at the `inner` paths."""
    tracked = _tracked(Repository.find(folder), folder)
    for path in filter(None, inner):
        if os.path.lexists(os.path.join(bytes(folder), path, b".git")):
            place, prefix = folder / os.fsdecode(path), path.rstrip(b"/") + b"/"
            tracked |= {prefix + each for each in _tracked(Repository.at(place), place)}
    return tracked


def _tracked(repository: Repository | None, folder: Path) -> frozenset[bytes]:
    """A broken repository tracks nothing, and must not stop its files from being saved."""
    if repository:
        with suppress(subprocess.CalledProcessError):
            return _listed(repository.root, repository.git_dir, folder, repository.index_version())
    return frozenset()


@lru_cache(8)
def _listed(root: Path, git_dir: Path, folder: Path, _version: object) -> frozenset[bytes]:
    (
        listing := Repository(root, git_dir).reader.using(folder).attempt("ls-files", "-z", "-t")
    ).check_returncode()
    return frozenset(entry[2:] for entry in split(listing.stdout) if entry[0] in b"HM")  # not the sparse ones


@lru_cache(2)
def _holders(files: frozenset[bytes]) -> set[bytes]:
    return folders_above(files)


def _matching(store: Path, rules: bytes, paths: frozenset[bytes]) -> frozenset[bytes]:
    """Each look at a folder asks the same again, so short answers are remembered."""
    ask = _remembered if len(paths) <= _MOST_REMEMBERED else _ask_git
    return ask(store, rules, paths) if paths else paths


def _ask_git(at: Path, rules: bytes, paths: frozenset[bytes]) -> frozenset[bytes]:
    """In an empty folder, so that git finds no ignore file but ours, and no link."""
    with (store := Store(at)).scratch() as scratch:
        (scratch / "rules").write_bytes(rules)
        (empty := scratch / "folder").mkdir()
        for path in paths:
            if path.endswith(b"/"):
                (empty / os.fsdecode(path)).mkdir(parents=True, exist_ok=True)
        git = store.git.using(empty, {"core.excludesFile": str(scratch / "rules")}, GIT_WORK_TREE=empty)
        asked = {b"./" + path.removesuffix(b"/"): path for path in paths}
        answer = git.attempt("check-ignore", "--no-index", "-z", "--stdin", input=join(asked), ok=(0, 1))
    return frozenset(asked[path] for path in split(answer.stdout))


_remembered = lru_cache(64)(_ask_git)


def _read(file: Path) -> bytes:
    with suppress(OSError):
        if file.is_file():
            return file.read_bytes().removeprefix(b"\xef\xbb\xbf") + b"\n"
    return b""


def _patterns(text: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each line's `!`, its glob and its closing slash, as gitignore(5) reads them."""
    for line in text.split(b"\n"):
        line = re.sub(rb"(\\.)| +$", lambda match: match[1] or b"", line.removesuffix(b"\r"))
        negation, closing = b"!" * line.startswith(b"!"), b"/" * line.endswith(b"/")
        if (glob := line.removeprefix(negation).removesuffix(closing)) and not line.startswith(b"#"):
            yield negation, glob, closing


def _below(folder: bytes, text: bytes) -> bytes:
    """The ignore file of a folder inside, as it must read at the top."""
    lines = []
    for negation, glob, closing in _patterns(text):
        if folder:
            glob = b"/%s/%s" % (_quoted(folder), glob.removeprefix(b"/") if b"/" in glob else b"**/" + glob)
        lines.append(negation + glob + closing + b"\n")
    return b"".join(lines)


def _entering(name: bytes, pattern: tuple[bytes, bytes, bytes]) -> Iterator[bytes]:
    """A pattern of one folder, as it must read in its subfolder `name`."""
    negation, glob, closing = pattern
    first, _, rest = glob.removeprefix(b"/").partition(b"/")
    if b"/" not in glob or first == b"**":
        yield negation + glob + closing + b"\n"
    if first == b"**" and rest:
        yield from _entering(name, (negation, b"/" + rest, closing))
    elif rest and fnmatchcase(
        name, re.sub(rb"\\(.)", rb"[\1]", first.replace(b"[^", b"[!")).replace(b"[!]", b"!")
    ):
        yield negation + b"/" + rest + closing + b"\n"


def rule_for(path: bytes) -> bytes:
    """The line that ignores just this file or folder."""
    return b"/%s\n" % _quoted(path).replace(b" ", b"\\ ").replace(b"\r", b"?")


def _quoted(path: bytes) -> bytes:
    return re.sub(rb"[\\*?\[]", rb"\\\g<0>", path).replace(b"\n", b"?")
