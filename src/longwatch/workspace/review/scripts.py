"""The words by which a script may name a file or a task."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from longwatch.workspace.makefiles import is_makefile

Tasks = dict[str, list[tuple[str, str]]]  # each name's commands, with their folders. Those of "" always run

_QUOTED = r"""'([^'\n]*)'|"((?:\\.|[^"\\\n])*)\""""
_COMMAND = re.compile(rf"(?:{_QUOTED}|\\.|[^;&|\n])+", re.DOTALL)
_WORD = re.compile(r"""[^\s'"<>=,;:&|(){}\[\]`$@\\]+""")
_INSPECTS = re.compile(
    r"(?:[\s!({@-]|(?:if|elif|then|else|do|while|until)\s)*(?:([ef]?grep)|(echo|printf)|test|\[\[?|wc|ls|touch|rm)\s"
)
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")
_IMPORT = re.compile(r"""\b(?:from|import|require(?:_relative)?)[\s(]*(['"])[^'"\n]*\1""")
_PYTHON_IMPORT = re.compile(r"\b(?:from +([\w.]+) +)?import +(\([^()]*\)|[\w., *]+)")
_NODE_IMPORT = re.compile(r"""\b(?:from|import|require)[\s(\\]*['"](\.[^'"\\\n]*)""")
_NODE_ENDINGS = ("js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "json")
_INSTALLING = ("preinstall", "install", "postinstall", "prepare")


def shell_words(script: str) -> Iterator[str]:
    for found in _COMMAND.finditer(re.sub(r"(?m)^\s*#.*", "", script)):
        command = _IMPORT.sub("", _less_its_subject(found[0], script.startswith("|", found.end())))
        yield from _WORD.findall(command)
        yield from (name for pair in re.findall(_QUOTED, command) for name in pair if " " in name)
        yield from (name.replace("\\ ", " ") for name in re.findall(r"(?:[^\s\\]+\\ )+\S+", command))
        for module in re.findall(r"\s-m ?([\w.]+)", command):
            path = module.replace(".", "/")
            yield from (f"{path}.py", f"{path}/__main__.py")


def _less_its_subject(command: str, piped: bool) -> str:
    """`grep -q fixed app.txt` holds what it expects, so `app.txt` is the work and judges nothing."""
    if not (start := _INSPECTS.match(command)):
        return command
    searches, prints = start.groups()
    inner = [first or second for first, second in _SUBSTITUTION.findall(command)]
    if "$(" in _SUBSTITUTION.sub("", command) or "<(" in command or (prints and piped):
        return command
    if searches:
        return command if re.search(r"\s(?:-[a-zA-Z]*f|--file)", command) else " ".join(inner)
    if prints or command.count("$") + command.count("`") // 2 == 1:
        inner = [each for each in inner if not re.fullmatch(r"\s*(?:cat|wc)\s[^|;&]*", each)]
    return " ".join(inner)


def program_words(source: str) -> Iterator[str]:
    """Those in its strings."""
    for pair in re.findall(_QUOTED, _IMPORT.sub("", source)):
        yield (text := "".join(pair))
        yield from _WORD.findall(text)


def imports_in(source: str) -> Iterator[str]:
    """The files that Python or Node may load for it. One that starts with a dot is relative to its folder."""
    for package, names in _PYTHON_IMPORT.findall(re.sub(r"#.*|\\\n", "", source)):
        dots = len(package) - len(package.lstrip("."))
        start = "./" + "../" * (dots - 1) if dots else ""
        for name in re.findall(r"[\w.]+|\*", names):
            parts = list(filter(None, f"{package}.{name}".split(".")))
            for module in accumulate(parts, posixpath.join):
                yield from (f"{start}{module}.py", f"{start}{module}/__init__.py")
    for name in _NODE_IMPORT.findall(source):
        stems = (name, f"{name}/index", name.removesuffix(".js"))  # TypeScript names what it compiles to
        yield from (name, *(f"{stem}.{ending}" for stem in stems for ending in _NODE_ENDINGS))


def tasks_in(path: str, text: str) -> Tasks | None:
    """Split a file of which a check runs only some parts. None if it is no such file."""
    folder, name = posixpath.split(path)
    tasks: Tasks = defaultdict(list)
    if name == "package.json":
        with suppress(ValueError, AttributeError, RecursionError):
            for task, body in json.loads(text).get("scripts", {}).items():
                main = re.sub("^(?:pre|post)", "", task)
                aliases = ("install", "ci", "i") if task in _INSTALLING else ("t",) if main == "test" else ()
                for each in filter(None, {task, main, *aliases}):
                    tasks[each].append((folder, str(body).replace(":", " ")))
                    if ":" in each:  # which parts words
                        tasks[each.rpartition(":")[2]].append((folder, str(body)))
        return tasks
    if not is_makefile(name) and name.lower() != "justfile":
        return None
    first = True
    for block in re.split(r"\n(?=\S)", re.sub(r"(?m)^#.*\n", "", text.replace("\\\n", " "))):
        head = re.match(r"([^:=\n]*?)\s*(:*[?+!]?=|:)", block)
        if head and head[1] == ".PHONY":
            continue
        # Any target may need a pattern rule, an included file or a default.
        names = head[1].split() if head and not re.search(r"[%$]|^\.|^export ", head[1]) else [""]
        if head and head[2] == ":" and names != [""] and first:
            names, first = [""], False
        for each in names:
            tasks[each].append((folder, block[head.end() :] if head and each else block))
    return tasks
