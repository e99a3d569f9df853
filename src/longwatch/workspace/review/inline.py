"""Tests that live in a source file, and hooks around tests: a file's name can't tell of a change to those."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

_RUST_TOKEN = re.compile(
    r"""(?s)//[^\n]*|/\*.*?(?:\*/|\Z)|,(?=\s*[])}])"""  # these say nothing
    r"""|(b?r(\#*)".*?(?:"\2|\Z)|"(?:\\.|[^"\\])*"?|'(?:\\.[^'\n]{0,9}|[^'])'|\w+|\S)"""
)
_RUST_TEST = re.compile(r"# \[ (?:(?:\w+ : : )*(?:\w*test|test_\w+)|cfg \( (?:all \( )?test)\b")
_RUST_DOCS = re.compile(r"(?m)^[ \t]*//[/!](.*)|/\*[*!]((?s:.*?))(?:\*/|\Z)")
_DEEPEST = 8  # modules within modules
_EXAMPLE = re.compile(r"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>> |$|```)).*)*")
_UNDER = r"(?:\n\1[ \t].*|\n[ \t]*$)*"  # the lines that are indented further than the first group
_VITEST_BLOCK = re.compile(rf"(?m)^([ \t]*)if\b.*import\.meta\.vitest.*{_UNDER}")
_VITEST_PART = re.compile(rf"(?m)^([ \t]*)(?:it|test)\b.*{_UNDER}|^(?! *//|.*= *import\.meta\.vitest).+")
_HOOKS = {  # code that a runner calls unasked, before or in place of the tests of other files
    r"_test\.go$": r"(?m)^func (?:TestMain|init)\(",
    r"(?:^|/)tests?/(?:.*/)?__init__\.py$": r"""(?ms)\A(?>\s|#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3})*+\S""",
}
_TEST_PROGRAM = re.compile(r"(?i)(?:(?:^|/)test|(?:\b|_)(?:test|spec)s?(?=\b|_)).*\.(?:py|[cm]?[jt]sx?)$")
_COMMENT = re.compile(r"(?m)(?:^|[ \t])(?:#|//)[^'\"\n]*$")
_LOADED = r"\b(?:require|__import__|import_module)\([^()\n]{1,200}\)"
_IMPORT = re.compile(
    r"""(?m)(?:^|[;:])[ \t]*(?:from \S+ +)?import\b *(\([^)]*|\{[^}]*|[^;'"\n]*)"""
    rf"|(\{{[^{{}}]{{1,200}}\}}|\b\w+) *= *(?:importlib\.)?{_LOADED}"
)
_ALIAS = re.compile(r"(?m)\b(\w+) *= *(\w+)(?:\.\w+)*[ \t]*(?:;|$)")
_PATCH = re.compile(  # a group has the name that is patched. `monkeypatch` and `with` undo their own
    rf"(?m)(?:^|[;:{{])[ \t]*(?:(\w+)|[\w.]*{_LOADED})(?:\.\w+)+ *=(?!=)"
    r"|\b(\w+)(?:\.\w+){0,9}\.__dict__[.\[]"
    r"|(?<![\w.])(?:setattr|vars|Object\.assign|Object\.defineProperty)\(\s*(\w+)"
    r"|\b(?:sys\.modules|require\.cache)(?:\[.{1,200}\][\w.]* *=(?!=)|\.(?:update|setdefault)\()"
)
_BARE_MOCK = re.compile(r"(?m)^(?![ \t]*(?:@|with ))(?=.*\bpatch(?:\.\w+)?\()")
_START = re.compile(r"(?m)^([ \t]?+).*\.(?:start|__enter__)\(\)")


def adds_hook(path: str, before: Callable[[], str], after: Callable[[], str]) -> bool:
    hooks = (hook for names, hook in _HOOKS.items() if re.search(names, path))
    return any(re.search(hook, after()) and not re.search(hook, before()) for hook in hooks)


def adds_patch(path: str, before: Callable[[], str], after: Callable[[], str]) -> bool:
    """Whether a test comes to replace a part of what it imports, which the other tests then get too."""
    return bool(_TEST_PROGRAM.search(path)) and _patches(after()) and not _patches(before())


def _patches(text: str) -> bool:
    text = _COMMENT.sub("", _lines(text))
    imported = {name for found in _IMPORT.findall(text) for name in re.findall(r"\w+", " ".join(found))}
    for alias, name in _ALIAS.findall(text):
        imported.update([alias] * (name in imported))
    patched = map("".join, _PATCH.findall(text))
    return any(not name or name in imported for name in patched) or _leaves_a_mock(text)


def _leaves_a_mock(text: str) -> bool:
    """A `patch` that is started as the file is loaded, or in a file that stops none."""
    stops = re.search(r"\.(?:stop|stopall|__exit__)\b", text)
    starts = _START.findall(text) if _BARE_MOCK.search(text) else ()
    return any(not (indented and stops) for indented in starts)


def alters_tests(path: str, before: Callable[[], str], after: Callable[[], str]) -> bool:
    """Whether a test that the file had is changed or gone. One that is added or moved alters none."""
    for names, tests_in in _READERS.items():
        if re.search(names, path) and (had := Counter(tests_in(_lines(before())))):
            return bool(had - Counter(tests_in(_lines(after()))))
    return False


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n")


def _doctests(text: str) -> Iterator[str]:
    for example in _EXAMPLE.findall(text):
        yield " ".join(re.split(r"""(?m)(?:"{3}|'{3})[ \t]*$""", example)[0].split())


def _vitests(text: str) -> Iterator[str]:
    for block in _VITEST_BLOCK.finditer(text):
        yield from filter(None, ("".join(part[0].split()) for part in _VITEST_PART.finditer(block[0])))


def _rust_tests(text: str) -> Iterator[str]:
    """Each with its attributes. A module of tests counts item by item, and a `use` name by name."""
    docs = "\n".join(map("".join, _RUST_DOCS.findall(text)))
    yield from (" ".join(code.split()) for code in docs.split("```")[1::2] if not code.startswith("text"))
    bodies = [([token for token, _ in _RUST_TOKEN.findall(text) if token], False, 0)]
    for tokens, among_tests, depth in bodies:  # which grows
        for item in _items(tokens):
            head = item[: item.index("{")] if "{" in item else item
            is_test = among_tests or bool(_RUST_TEST.search(" ".join(head)))
            if is_test and "mod" not in head:
                yield from item if "use" in head else [" ".join(item)]
            elif depth < _DEEPEST:
                yield from [" ".join(head)] * is_test
                bodies.append((item[len(head) + 1 : -1], is_test, depth + 1))


def _items(tokens: list[str]) -> Iterator[list[str]]:
    start = depth = 0
    for end, token in enumerate(tokens, 1):
        depth = max(0, depth + (token in ("(", "[", "{")) - (token in (")", "]", "}")))
        if not depth and token in (";", "}"):
            yield tokens[start:end]
            start = end


_READERS = {
    r"\.rs$": _rust_tests,
    r"\.(?:pyx?|rst|md|txt)$": _doctests,
    r"\.[cm]?[jt]sx?$": _vitests,
}
