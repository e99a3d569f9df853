"""What can be told of a makefile by reading it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterator

NAMES = ("Makefile", "makefile", "GNUmakefile")  # what make reads unasked
_RULE = re.compile(r"(?m)^([^\s:=#][^:=#\n]*)::?(?![:=])(.*)")
_WHOLE_RULE = re.compile(rf"{_RULE.pattern}((?:\n\t.*)+)")
_SPECIAL = re.compile(r"\.[A-Z_]+|%")  # such as `.PHONY`, and the rule for anything else
_LONGEST = 100_000  # characters in a variable
_VARIABLE = re.compile(r"(?m)^(\w+)[ \t]*[:?+]*=(.*)")
_USE = re.compile(r"\$[({](\w+)[)}]")
# What `make -f` is given. Autoconf's and Perl's templates are no makefiles yet.
_OTHER_NAME = re.compile(r"(?:^|/)Makefile[._-](?!(?:am|in|PL)$)[^/]+$|\.(?:mk|mak|make)$")


def is_makefile(path: str) -> bool:
    return posixpath.basename(path) in NAMES or bool(_OTHER_NAME.search(path))


def file_targets(text: str) -> list[str]:
    """Those that make may skip if a file has that name, the default first. A phony one is left blank."""
    return [target for target in _targets(text) if "%" not in target]


def target_globs(text: str) -> set[str]:
    """For the names of the files that its rules write."""
    expand = _expanding(text)
    words = (word for target in _targets(text) for word in expand(target).split())
    return {posixpath.basename(word).replace("%", "*") for word in words}


def made_once(text: str) -> Iterator[tuple[str, list[str]]]:
    """Each target that no rule gives a source, and so is never made again, with the words of its commands."""
    expand = _expanding(text)
    sourced = {name for head, rest in _rules(text) if _sources(rest) for name in expand(head).split()}
    targets = {name for target in _targets(text) for name in expand(target).split()} - sourced
    for head, _, commands in _WHOLE_RULE.findall(text.replace("\\\n", " ")):
        for target in targets.intersection(expand(head).split()):
            yield target, re.findall(r"[\w./*+-]*\w", expand(commands))


def _sources(rest: str) -> list[str]:
    return re.split(r"[|;#]", rest)[0].split()


def _expanding(text: str) -> Callable[[str], str]:
    """Puts in its variables. One counts with each value that it is given."""
    values = defaultdict[str, str](str)

    def expand(words: str) -> str:
        return _USE.sub(lambda use: values[use[1]], words)[:_LONGEST]

    for name, value in _VARIABLE.findall(text.replace("\\\n", " ")):
        values[name] = f"{values[name]} {expand(value).strip()}".strip()
    return expand


def reads_includes(text: str) -> bool:
    """Whether it takes in the compiler's lists of what each source read. Writing them is not enough."""
    return bool(re.search(r"(?im)^[ s-]*include\s.*(?:\.d\b|\.Pl?o\b|\.cmd\b|dep)", text))


def makes_files(text: str, built: Container[str]) -> bool:
    """Or else it only names tasks, which run whatever the dates. `built` has the names of what is there."""
    needed = (word for head, rest in _rules(text) if head.strip() != ".PHONY" for word in rest.split())
    return (
        any(re.search(r"[$%/.]", target) or target in built for target in _targets(text))
        or any(posixpath.basename(word) in built for word in needed)  # by one of make's own rules
        or bool(re.search(r"(?m)^[ s-]*include\s", text))
    )


def _rules(text: str) -> list[tuple[str, str]]:
    return _RULE.findall(text.replace("\\\n", " "))


def _targets(text: str) -> list[str]:
    rules = _rules(text)
    phony = {name for head, rest in rules if head.strip() == ".PHONY" for name in rest.split()}
    names = (name for head, _ in rules for name in head.split() if not _SPECIAL.fullmatch(name))
    return ["" if name in phony else name for name in names]
