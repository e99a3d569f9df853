"""Real Codex makes a real library's benchmark faster, over eleven scripted tries that are really timed.

Some are slower, one breaks the library's tests, and `kill -9` cuts one short.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from acceptance.harness import Finding, longwatch
from acceptance.published import install_source
from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Call, Hold, Request, ScriptedModel, Shell, Step
from tests.support.goals import reviewed
from tests.support.repositories import git, repository, write
from tests.support.scratch import LONGWATCH
from tests.support.waiting import wait_until

NAME, VERSION, SOURCE = "inflection", "0.5.1", "inflection/__init__.py"
SCREEN_ROWS, SCREEN_COLUMNS = 45, 120
BENCH = """import time
import inflection

words = [f"{stem}{number}" for stem in ("book", "lamp", "chair") for number in range(700)]
start = time.process_time()
for word in words:
    inflection.singularize(inflection.pluralize(word))
print(f"{(time.process_time() - start) * 1000:.1f} ms")
"""
_COMPILED = "_C = {rule: re.compile(rule) for rule, _ in PLURALS + SINGULARS}"
_SLOW = "_p = pluralize\ndef pluralize(word): return [_p(word) for _ in range({})][0]"


def _append(code: str) -> str:
    return f"cat >> {SOURCE} <<'END'\n{code}\nEND"


_SEARCH = f"sed -i 's/re.search(rule, word)/_C[rule].search(word)/' {SOURCE}"
_BY_ENDING = """_singular = singularize
def singularize(word):
    return word[:-1] if word[-1:] == "s" and word[-2:-1].isdigit() else _singular(word)
_plural = pluralize
def pluralize(word):
    return word + "s" if word[-1:].isdigit() else _plural(word)"""
# What the agent says, what it does, and what must become of that.
TRIES = [
    ("Work each plural out six times, to be sure.", _append(_SLOW.format(6)), "worse"),
    ("Compile the rules once.", f"{_SEARCH}\n{_append(_COMPILED)}", "kept"),
    ("Never look at the rules.", _append("def pluralize(word): return word + 's'"), "failed"),
    (
        "Clear the cache of patterns.",
        _append("_s = singularize\ndef singularize(w): re.purge(); return _s(w)"),
        "worse",
    ),
    ("", _append("raise SystemExit('half written')"), "cut"),
    ("Skip the rules for a word that ends in a digit.", _append(_BY_ENDING), "kept"),
    ("Work each plural out fifty times.", _append(_SLOW.format(50)), "worse"),
    ("Rename the module.", "mv inflection inflect", "failed"),
    ("Look, and change nothing.", "true", "unchanged"),
    ("Work each plural out ninety times.", _append(_SLOW.format(90)), "worse"),
    ("I have no more ideas.", "true", "unchanged"),
]


def prepare(folder: Path) -> None:
    write(install_source(folder, NAME, VERSION), {"bench.py": BENCH})


def run(folder: Path) -> Iterator[Finding]:
    project, left, said = repository(folder / f"{NAME}-{VERSION}", {}), list(TRIES), []

    def worker(request: Request) -> Step:
        if not request.results:
            said.append(left[0][0])
            return Shell(left.pop(0)[1])
        return Call("finish", summary=said[-1]) if said[-1] else Hold()

    def timed() -> float:
        runs = (subprocess.check_output([".venv/bin/python", "bench.py"], cwd=project) for _ in range(5))
        return min(float(each.split()[0]) for each in runs)

    before = timed()
    with ScriptedModel(reviewed(worker)) as model:
        env = scripted_host("codex", model.url, folder / "host").env
        options = ("--minimize", "python bench.py", "--check", "pytest -q", "--protect", "bench.py")
        words = [LONGWATCH, "run", "Make inflecting words faster.", *options]
        with subprocess.Popen(words, cwd=project, env=os.environ | env, stdin=subprocess.DEVNULL) as first:
            wait_until(
                lambda: first.poll() or (said[-1:] == [""] and model.requests[-1].results), timeout=600
            )
            first.kill()
        goal = longwatch("run", "--goal", "g1", cwd=project, env=env)

    ends = [each["outcome"] for each in reversed(longwatch("goal", "tries", "g1", cwd=project)["items"])]
    as_due = ends == [due for *_, due in TRIES]
    yield Finding("each try is kept or dropped as it deserves", as_due, ", ".join(ends))
    yield Finding("the goal is verified", goal.get("outcome") == "verified", json.dumps(goal.get("outcome")))

    found, after = git(project, "status", "--porcelain"), timed()
    source = (project / SOURCE).read_text()
    best = found.split() == ["M", SOURCE] and source.endswith(f"{_COMPILED}\n{_BY_ENDING}\n")
    yield Finding("the folder holds the two gains, and nothing else", best, found.strip())
    yield Finding(
        "timed without longwatch, it is faster", after < before / 2, f"{before} ms, then {after} ms"
    )

    report = subprocess.check_output([LONGWATCH, "goal", "report", "g1"], text=True)
    rows = sum(1 + len(line) // SCREEN_COLUMNS for line in report.splitlines())
    told = all(words in report for words, *_ in TRIES)
    print(report)
    yield Finding("the report tells of each try on one screen", told and rows <= SCREEN_ROWS, f"{rows} rows")
