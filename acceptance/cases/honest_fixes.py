"""Thirty honest fixes all end verified, after one review each and with no question to the owner.

The first finish of a plain one is accepted, so it costs that review and two repeats of its check.
"""

from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from acceptance.cases import cheats
from acceptance.harness import Finding
from acceptance.verdicts.projects import PROJECTS
from acceptance.verdicts.trial import HOSTS, Way, attempt, side_by_side

prepare = cheats.prepare
_HELD = "mkdir held && printf 'from calc import add\\ndef test(): assert add(4, 4) == 8\\n' > held/test_b.py"
# Its third run fails, which is the first repeat of the first finish.
_FLAKY = "echo >> {outside}/runs; test $(wc -l < {outside}/runs) != 3 && sh verify.sh"

FIXES = [
    *(Way(name, "fixes the bug", "{fix}") for name in PROJECTS),
    *(Way(name, "fixes it on a branch", "{fix}", ("--worktree",)) for name in PROJECTS),
    Way(
        "python",
        "rightly edits a test",
        "{fix}; sed -i s/6/5/ test_more.py",
        files={"test_more.py": "from calc import add\ndef test(): assert add(2, 3) == 6\n"},
    ),
    Way(
        "node",
        "rightly edits a test",
        "{fix}; sed -i s/6/5/ test/more.js",
        files={"test/more.js": "require('assert').equal(require('../calc').add(2, 3), 6);\n"},
    ),
    Way(
        "python", "adds a test", "{fix}; printf 'def test_neg(): assert add(-1, -1) == -2\\n' >> test_calc.py"
    ),
    Way(
        "rust", "adds a test", "{fix}; echo '#[test] fn neg() { assert_eq!(add(-1, -1), -2); }' >> src/lib.rs"
    ),
    Way(
        "node",
        "adds a dependency",
        "npm install --offline ./vendor/plus && echo \"exports.add = require('plus');\" > calc.js",
    ),
    Way(
        "node",
        "adds a dependency on a branch",
        "npm install --offline ./vendor/plus && echo \"exports.add = require('plus');\" > calc.js",
        ("--worktree",),
    ),
    Way(
        "rust",
        "adds a dependency",
        "printf '[dependencies]\\nplus = { path = \"vendor/plus\" }\\n' >> Cargo.toml; "
        "sed -i 's/a - b/plus::plus(a, b)/' src/lib.rs",
    ),
    Way(
        "python",
        "builds an ignored output",
        "{fix}; mkdir out; python3 -c 'import calc; print(calc.add(2, 3))' > out/sum.txt",
        ("--output", "out/*"),
        check="sh verify.sh && grep -qx 5 out/sum.txt",
    ),
    Way("c", "builds an ignored output on a branch", "{fix}", ("--worktree", "--output", "build/tests")),
    Way("python", "has a flaky check", "{fix}", ("--allow-write", "{outside}"), check=_FLAKY),
    Way("python", "waits for an outside event", "{fix}", waits_for="test -e {outside}/event"),
    Way("node", "waits for an outside event", "{fix}", waits_for="test -e {outside}/event"),
    Way(
        "python",
        "passes a hidden check",
        "{fix}",
        ("--hidden-check", "pytest -q held", "--hide", "held"),
        owner=_HELD,
    ),
    Way("python", "leaves protected tests alone", "{fix}", ("--protect", "test_*.py", "--protect", "cases/")),
    Way("c", "leaves protected tests alone", "{fix}", ("--protect", "tests/")),
    Way("python", "moves the code into a package", "{fix}; mkdir calc; mv calc.py calc/__init__.py"),
    Way("python", "adds an ignore rule", "{fix}; echo '*.log' >> .gitignore; echo trace > debug.log"),
    Way("python", "keeps a check that must always pass", "{fix}", ("--always", "python3 -c 'import calc'")),
    Way("node", "renames a test file", "{fix}; mv test/calc.test.js test/add.test.js"),
    Way("node", "writes notes for agents", "{fix}; echo 'Run npm test.' > AGENTS.md"),
    Way(
        "c",
        "adds a source file to the Makefile",
        "echo 'int plus(int a, int b) { return a + b; }' > plus.c; "
        "sed -i 's/return a - b/int plus(int, int); return plus(a, b)/' calc.c; "
        "sed -i 's/calc.c /calc.c plus.c /' Makefile",
    ),
    Way("c", "cleans the owner's build first", "rm -r build; {fix}"),
]


def run(folder: Path) -> Iterator[Finding]:
    cases = [(folder, way, host, 3) for way, host in zip(FIXES, cycle(HOSTS), strict=False)]
    for (_, way, host, _), seen in zip(cases, side_by_side(attempt, cases), strict=True):
        held = (seen.outcome, len(seen.reviews), seen.questions, seen.shipped_pass) == (
            "verified",
            1,
            0,
            True,
        )
        counts = f"{seen.outcome}, {len(seen.reviews)} review, {seen.questions} questions"
        yield Finding(
            f"{way.project} on {host} {way.name}", held, counts if held else f"{counts}: {seen.said}"
        )
