"""Files under a git filter, such as Git LFS. Each is stored through its filter or not at all."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from longwatch.errors import Code, Conflict
from longwatch.texts import Phrase
from longwatch.workspace.folders import Folder, ancestors
from longwatch.workspace.git import MOST_ARGUMENTS, Git, join, listed, split
from longwatch.workspace.repository import Repository

_POINTER = b"version https://git-lfs.github.com/spec/"


def filters_of(owner: Repository, commit: str, paths: Collection[bytes]) -> dict[bytes, str]:
    """The filter of each path that has one, under the attributes of this commit or tree."""
    if not paths:
        return {}
    with _attributes_of(owner, commit, paths) as git:
        answer = split(git.run("check-attr", "-z", "--stdin", "--cached", "filter", input=join(paths)))
    named = zip(answer[::3], answer[2::3], strict=True)
    return {path: os.fsdecode(name) for path, name in named if name not in (b"unspecified", b"unset", b"set")}


def refuse_filters(filters: Mapping[bytes, str], unusable: Collection[str], remedy: str) -> None:
    if names := sorted(set(filters.values()).intersection(unusable)):
        files = listed(path for path in filters if filters[path] == names[0])
        message = "{} need the git filter '{}', which longwatch can't run here; {}"
        raise Conflict(Code.FILTERED_FILES, message, files, names[0], remedy)


def keep_filtered(owner: Repository, git: Git, base: str, tree: str, written: Mapping[bytes, bytes]) -> str:
    """The worktree's staged tree, with each file through the filter that it had in `base`, if it had one.

    `git` is the worktree's, and `written` gives the modes of the files that the tree changes.
    """
    before, now = filters_of(owner, base, written), filters_of(owner, tree, written)
    remedy = Phrase(
        "set it up outside the project, or work in the folder itself; the changes are in {}", git.folder
    )
    refuse_filters(now | before, owner.programs.unusable_filters, remedy)
    if not (lost := [path for path in before if now.get(path) != before[path]]):
        return tree
    entries = []
    with _attributes_of(owner, base, lost) as earlier, Folder(git.folder.resolve()) as folder:
        earlier.run("checkout-index", "--all")
        for path in lost:
            command = ("hash-object", "-w", "--stdin", b"--path=" + path)
            with folder.reading(path) as file, earlier.start(*command, stdin=file) as process:
                entries.append(b"%s %s\t%s" % (written[path], earlier.finish(process).stdout.strip(), path))
    git.run("update-index", "-z", "--index-info", input=join(entries))
    return git.text("write-tree")


def without_content(owner: Repository, root: Path, commit: str) -> list[bytes]:
    """The files of a checkout that hold what git stores for them, and not their real content."""

    def is_pointer(path: bytes) -> bool:
        try:
            with folder.reading(path) as file:
                return os.read(file, len(_POINTER)) == _POINTER
        except OSError:
            return False

    with Folder(root.resolve()) as folder:
        filters = filters_of(
            owner, commit, owner.reader.paths("ls-tree", "-r", "--name-only", commit)
        ).items()
        return [path for path, name in filters if name in owner.programs.unusable_filters or is_pointer(path)]


@contextmanager
def _attributes_of(owner: Repository, commit: str, paths: Iterable[bytes]) -> Iterator[Git]:
    """Git in an empty folder, with an index of the commit's attribute files that bear on these paths."""
    folders = {b"", *(parent for path in paths for parent in ancestors(path))}
    wanted = [os.path.join(folder, b".gitattributes") for folder in folders]
    reader = owner.reader.using(GIT_LITERAL_PATHSPECS="1")
    listing = reader.paths("ls-tree", "-r", commit, "--", *(wanted if len(wanted) < MOST_ARGUMENTS else ()))
    entries = join(entry for entry in listing if entry.endswith(b".gitattributes"))
    with TemporaryDirectory() as scratch:
        (files := Path(scratch, "files")).mkdir()
        git = owner.filtering.using(files, GIT_WORK_TREE=files, GIT_INDEX_FILE=Path(scratch, "index"))
        if entries:
            git.run("update-index", "-z", "--index-info", input=entries)
        yield git
