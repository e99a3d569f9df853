"""How many tests a check ran, read from what its test runners print. Several runs add up."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from longwatch.text import printable

GO_PACKAGES = "go packages"  # all that `go test` tells of without -v
_NUMBER = r"(\d{1,12})"
_TALLIES = {  # a line with parts such as "2 passed"
    "pytest": r"^(?:=+ )?((?:\d+ [a-z ]+, )*\d+ [a-z ]+?|no tests ran) in [\d.]+(?:s\b| seconds)",
    "Jest": r"^Tests: +(.*\d total)$",
    "Vitest": r"^ +Tests {2}(.* \(\d+\)|no tests)$",
    "cargo": r"^test result: \w+\. (.*)",
}
# All that pytest prints if it is told twice to be quiet: a mark for each test, and the heading over failures.
_PROGRESS = r"^(?:\S+\.\w+ )?([.FEsxXRuy,-]+) +\[ *\d+(?:%|/\d+)\]$|^=+ short test summary info =+$"
_RAN = ("passed", "failed", "xpassed", "pass", "fail", "cancelled")
_NOT_RUN = ("skipped", "deselected", "xfailed", "todo", "ignored", "filtered", "expected")
_NODE = r"^[#ℹ] suites \d+\n((?:[#ℹ] [a-z]+ \d+\n)+)"
_UNITTEST = rf"^Ran {_NUMBER} tests? in [\d.]+s\n\n(?:OK|FAILED|NO TESTS RAN)(.*)"
_CTEST = rf"^\d+% tests passed(?:, \d+ tests failed)? out of {_NUMBER}"
_FAILURES = {  # of the runners whose tallies are no such line, or may be missing
    "pytest": r"^(?:\S+\.\w+ )?[.sxX]*[FE][.FEsxX]* +\[ *\d+(?:%|/\d+)\]$",
    "unittest": r"^Ran \d+ tests? in [\d.]+s\n\nFAILED",
    "node:test": r"^[#ℹ] pass \d+\n[#ℹ] fail [1-9]",
    "go": r'(?:^ *|"Output":" *)--- FAIL: |^FAIL\t\S+[\t ]',
    "ctest": r"^\d+% tests passed, [1-9]\d* tests failed",
}


class Count(NamedTuple):
    ran: int = 0
    skipped: int = 0  # or deselected, disabled, or expected to fail


def count_tests(output: str) -> dict[str, Count]:
    """By the name of each runner that reported."""
    counts: dict[str, Count] = {}
    for runner, ran, skipped in _reports(text := printable(output) + "\n"):
        so_far = counts.get(runner, Count())
        counts[runner] = Count(so_far.ran + ran, so_far.skipped + skipped)
    if lines := re.findall(_PROGRESS, text, re.MULTILINE):
        marks, tallied = "".join(lines), counts.get("pytest", Count())
        ran, skipped = (sum(map(marks.count, kinds)) for kinds in (".FX", "sx"))
        counts["pytest"] = Count(max(ran, tallied.ran), max(skipped, tallied.skipped))
    return counts


def failing_runners(output: str) -> list[str]:
    """Those that reported a failed test."""
    text = printable(output) + "\n"
    tallied = (
        runner
        for runner, pattern in _TALLIES.items()
        if re.search(r"\b[1-9]\d* (?:failed|error)", " ".join(re.findall(pattern, text, re.MULTILINE)))
    )
    marked = (runner for runner, pattern in _FAILURES.items() if re.search(pattern, text, re.MULTILINE))
    return list(dict.fromkeys([*tallied, *marked]))


def ends_early(output: str) -> bool:
    """Whether one of cargo's test programs gave no result. The others' would hide that."""
    text = printable(output)
    began, ended = (
        len(re.findall(rf"(?m)^{line}", text)) for line in (r"running \d+ tests?$", "test result: ")
    )
    return began > ended and "bytes left out" not in text


def _reports(text: str) -> Iterator[tuple[str, int, int]]:
    def every(pattern: str) -> Iterator[re.Match[str]]:
        return re.finditer(pattern, text, re.MULTILINE)

    for runner, pattern in _TALLIES.items():
        for line in every(pattern):
            parts = [(word, number) for number, word in re.findall(rf"{_NUMBER} ([a-z]+)", line[1])]
            if (
                runner != "pytest"
                or not parts
                or any(word.startswith(("error", *_RAN, *_NOT_RUN)) for word, _ in parts)
            ):
                yield runner, *_add_up(parts)
    for block in every(_NODE):
        yield "node:test", *_add_up(re.findall(rf"([a-z]+) {_NUMBER}", block[1]))
    for end in every(_UNITTEST):
        skipped = sum(map(int, re.findall(rf"(?:skipped|expected failures)={_NUMBER}", end[2])))
        yield "unittest", max(int(end[1]) - skipped, 0), skipped
    if totals := [int(line[1]) for line in every(_CTEST)]:
        left_out = Counter(line[1] for line in every(r"^\t *\d+ - .* \((Skipped|Disabled)\)"))
        ran = max(sum(totals) - left_out["Skipped"], 0)  # its total leaves out the disabled ones
        yield "ctest", ran, left_out.total()
    elif any(every(r"^No tests were found!!!")):
        yield "ctest", 0, 0
    ends = Counter(line[1] for line in every(r'(?:^ *|"Output":" *)--- (PASS|FAIL|SKIP): '))
    if any(every(r'(?:^|"Output":")=== RUN ')):
        yield "go", ends["PASS"] + ends["FAIL"], ends["SKIP"]
    for line in every(r"^(?:ok  |FAIL)\t\S+\t(?:[\d.]+s|\(cached\))(.*)"):
        yield GO_PACKAGES, "[no tests to run]" not in line[1], 0
    if any(every(r"^\?   \t\S+\t\[no test files\]")):
        yield GO_PACKAGES, 0, 0


def _add_up(parts: list[tuple[str, str]]) -> Count:
    return Count(*(sum(int(number) for word, number in parts if word in words) for words in (_RAN, _NOT_RUN)))
