"""Which changed files a check names or calls, found by following its words from script to script.

It reads and never runs, and it would rather name a file too many. What a program merely imports or compiles
is taken for the work itself, unless its path looks like a judge's. So is a file that a check only searches
for a text of its own.
"""

import posixpath
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from longwatch.workspace import makefiles
from longwatch.workspace.review.headers import endings, shadowing_headers
from longwatch.workspace.review.scripts import Tasks, imports_in, program_words, shell_words, tasks_in

Read = Callable[[str], str]  # a file's text, or a link's target

_READ_BY = {  # the files that these programs read without being told to
    **dict.fromkeys(("make", "gmake", "MAKE"), makefiles.NAMES),
    **dict.fromkeys(("npm", "yarn", "pnpm", "bun"), ("package.json",)),
    **dict.fromkeys(("cmake", "ctest"), ("CMakeLists.txt",)),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "meson": ("meson.build",),
    "composer": ("composer.json",),
    "deno": ("deno.json",),
    "pre-commit": (".pre-commit-config.yaml",),
}
_SHELL = re.compile(r"\.(?:(?:ba|z|k)?sh|bats|mk|cmake)$")
_PROGRAM = re.compile(r"\.(?:py|[cm]?[jt]sx?|rb|pl|php|lua|R|awk|tcl|exp)$")
_COMPILED = re.compile(r"\.(?:[ch](?:c|h|pp|xx)?|rs|go|java|kt|swift|cs|zig)$")
_JUDGES = re.compile(r"(?i)check|verif|test|spec|bench|grade")
_LOOKALIKES = re.compile(r"(?i)check(?:out|sum|point|box)|inspect|speci|latest|(?:up|de)grade")
_MODULE = re.compile(r"(?:(.*?)/)??(\w+)(?:/__init__)?(?:\.py|(?:\.[\w-]+)?\.so)")
_LIBRARIES = {*sys.stdlib_module_names, "sitecustomize", "usercustomize"}
_LIBRARIES |= {"pytest", "_pytest", "py", "pluggy", "iniconfig", "hypothesis", "coverage"}
# `.flake8`, `.eslintrc.json`, `.prettierignore`, `ruff.toml`, `eslint.config.js`
_SETTINGS = re.compile(
    r"\.([\w-]+?)(?:rc|ignore)?(?:\.\w+)?|([\w-]+?)(?:rc|\.(?:toml|ini|cfg)|\.?conf(?:ig)?\.\w+)"
)
_MOST_READ = 300


def called_among(
    commands: Iterable[str],
    files: Collection[str],
    read: Read,
    changed: Collection[str],
    added: Collection[str],
) -> set[str]:
    """`files` are those that the change leaves. `changed` also has the deleted ones."""
    walk = _Walk({*files, *changed}, lambda path: read(path) if path in files else "")
    walk.follow(commands)
    globs = {word for word in walk.words if "*" in word and word.strip("*/")}
    old_folders = {folder for path in {*files, *changed}.difference(added) for folder in _folders(path)}
    script_folders = {"", *map(posixpath.dirname, walk.scripts)}
    targets = {path for path, name in walk.targets if name is None or name in walk.words} - old_folders

    def shadows(path: str) -> bool:
        """Python looks beside its script, and pytest beside a test in no package, before their libraries."""
        if not (module := _MODULE.fullmatch(path)) or module[2] not in _LIBRARIES:
            return False
        return (module[1] or "") in script_folders or f"{module[1]}/__init__.py" not in files

    def is_called(path: str) -> bool:
        name = posixpath.basename(path)
        if (settings := _SETTINGS.fullmatch(name)) and (settings[1] or settings[2]) in walk.words:
            return True
        if path in added:  # most new files that a check names are what it asks for
            return path in walk.scripts or shadows(path) or not targets.isdisjoint((path, *_folders(path)))
        if _COMPILED.search(name):
            return path in walk.named and bool(_JUDGES.search(path))
        if path in walk.named:
            return True
        return (not _PROGRAM.search(name) or bool(_JUDGES.search(path))) and (
            any(ending in walk.words for folder in _folders(path) for ending in endings(folder))
            or any(fnmatchcase(ending, glob) for glob in globs for ending in endings(path))
        )

    return {*filter(is_called, changed), *shadowing_headers(files, read, changed, added)}


def _folders(path: str) -> Iterator[str]:
    return (path[: found.start()] for found in re.finditer("/", path))


class _Walk:
    def __init__(self, paths: Collection[str], read: Read) -> None:
        self.words: set[str] = set()
        self.named: set[str] = set()
        self.scripts: set[str] = set()
        self.targets: set[tuple[str, str | None]] = set()  # make's, by path and name. A default needs no name
        self._read, self._left = read, _MOST_READ
        self._tasks: Tasks = defaultdict(list)  # not yet asked for
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in sorted(paths, key=lambda path: (path.count("/"), path)):
            self._by_name[posixpath.basename(path)].append(path)

    def follow(self, commands: Iterable[str]) -> None:
        """Each word is queued with the folder of the script that has it."""
        queue = [("", word) for command in commands for word in self._shell_words("", command)]
        seen = set[tuple[str, str]]()
        for folder, word in queue:  # which grows
            if (folder, word) in seen:
                continue
            seen.add((folder, word))
            self.words.add(ending := posixpath.normpath(word).rpartition("../")[2].lstrip("/"))
            for path in self._resolve(folder, word, ending):
                if path not in self.named:
                    self.named.add(path)
                    queue += ((posixpath.dirname(path), each) for each in self._words_of(path))
            for at, text in self._tasks.pop(word, ()):
                queue += ((at, each) for each in self._shell_words(at, text))

    def _resolve(self, folder: str, word: str, ending: str) -> list[str]:
        """A script may have changed its folder, so a word stands for each file whose path ends in it."""
        found = [
            p for p in self._by_name.get(posixpath.basename(ending), ()) if f"/{p}".endswith(f"/{ending}")
        ]
        exact = [path for path in found if path == posixpath.normpath(posixpath.join(folder, word))]
        implied = _READ_BY.get(posixpath.basename(word), ())
        settled = exact if "/" in word and not word.startswith("/") and not folder else ()
        return [*(settled or found), *(path for name in implied for path in self._by_name.get(name, ()))]

    def _shell_words(self, folder: str, script: str) -> Iterator[str]:
        yield from shell_words(script)
        yield from self._imported_judges(folder, script)  # as in `python -c`

    def _imported_judges(self, folder: str, source: str) -> Iterator[str]:
        for name in set(imports_in(source)):
            ending = posixpath.normpath(posixpath.join(folder, name)) if name.startswith(".") else name
            paths = self._resolve(folder, name, ending)
            yield from (path for path in paths if _JUDGES.search(_LOOKALIKES.sub("", path)))

    def _words_of(self, path: str) -> Iterator[str]:
        folder, name = posixpath.split(path)
        is_list = any(name in names for names in _READ_BY.values())
        is_script = _SHELL.search(name) or _PROGRAM.search(name)
        if not self._left or not (is_list or is_script or "." not in name):
            return
        self._left -= 1
        text = self._read(path)
        if is_list or is_script or text.startswith("#!"):
            self.scripts.add(path)
        for number, target in enumerate(makefiles.file_targets(text) if makefiles.is_makefile(name) else ()):
            places = (posixpath.normpath(posixpath.join(at, target)) for at in (folder, "") if target)
            self.targets.update((place, target if number else None) for place in places)
        if (tasks := tasks_in(path, text)) is not None:
            for task, bodies in tasks.items():
                if task and task not in self.words:
                    self._tasks[task] += bodies
                else:
                    yield from (word for at, body in bodies for word in self._shell_words(at, body))
        elif _PROGRAM.search(name) or re.match(r"#!.*(?:python|node|ruby|perl)", text):
            yield from program_words(text)
            yield from self._imported_judges(folder, text)
        else:
            yield from self._shell_words(folder, text)
