"""The review screen of a large change, and patches and answers that are made to be costly to show."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import psutil

from benchmarks.harness import Row, at_most, median, p95, scratch_home, time_call
from benchmarks.pages import ANSWER, ROUNDS, see, serving
from benchmarks.peers.figures import expect
from longwatch.testing.model import Call, Say, ScriptedModel, Shell, write_codex_home
from tests.support.browser import chromium, visit
from tests.support.repositories import repository
from tests.support.waiting import wait_until

HARD_FILES = {
    "long.py": "seq -f 'x = f(%g, [1, 2], \"a\")' 60000",
    "minified.js": "seq -f 'f(%g,{a:1});' 100000 | tr -d '\\n'",
    "dense.json": 'yes "$(seq -s, 1000)" | head -n 500',
    "nested.html": "yes '<a b=\"<script>/*' | head -n 20000",
    "quotes.c": "yes '/* \"(((((((((((((((((((((((((((((((((((((((((((((((((((' | head -n 5000",
    "stars.md": "yes '*a **a [a](' | head -n 20000",
}
HARD_ANSWERS = {
    "13 wide tables": ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "|\n" * 250 + "\n") * 13,
    "reference links": f"[a]: https://example.com/{'x' * 85_000}\n\n" + "[a] " * 21_000,
    "nested lists": "".join(f"{'  ' * (n % 20)}- item\n" for n in range(7000)),
    "open brackets": "[*_`" * 45_000,
    "190 KB of prose": ANSWER * 125,
}


def _peak_growth(process: psutil.Process, work: Callable[[], object]) -> tuple[float, float]:
    """Milliseconds, and the megabytes by which the process's peak passed its size before."""
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    before, took = process.memory_info().rss, time_call(work)
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    return took, (int(peak) * 1024 - before) / 1e6


def run() -> Iterator[Row]:
    def change(command: str) -> str:
        model.script = [Shell(command), Call("finish", summary="Made")]
        spec = {"objective": "Make files", "dir": str(workspace), "checks": [f"test -d g{next(numbers)}"]}
        id = client.call("/goals", spec)["id"]
        wait_until(lambda: client.call(f"/goals/{id}")["state"] == "done")
        return f"/goals/{id}/diff"

    def usable(path: str) -> float:
        page.goto(path, wait_until="commit")
        see(page, ".patch .added", "")
        return page.evaluate("performance.now()")

    def answered(text: str) -> str:
        model.script = [Say(text)]
        sent = client.call(f"/conversations/{chat}/messages", {"text": "Hello"})
        expect(client.call(f"/turns/{sent['id']}?wait=60")["state"] == "completed", "an answer")
        return f"/turns/{sent['id']}"

    numbers = count(1)
    with scratch_home() as workspace, ScriptedModel() as model:
        os.environ["CODEX_HOME"] = str(write_codex_home(Path.home() / ".codex", model.url))
        repository(workspace, {})
        with serving() as (process, client, ready), chromium() as browser:
            code = "seq -f 'total = price(%g, \"euro\")  # a line'"
            many = change(f"mkdir g1; for n in $(seq 500); do {code} $n $((n + 99)) > g1/$n.py; done")
            page = browser.new_page(base_url=ready["url"])
            visit(page, ready["link"])
            size = "the review screen of 500 files and 50,000 lines"
            yield at_most(
                f"{size}, until its first patch shows in Chromium, the first time", usable(many), 300
            )
            yield at_most("the same, later", median(usable(many) for _ in range(10)), 300)
            yield at_most(
                "p95 of its page alone",
                p95(time_call(partial(client.fetch, many)) for _ in range(ROUNDS)),
                50,
            )
            page.close()

            made = "; ".join(f"{command} > '{name}'" for name, command in HARD_FILES.items())
            hard = client.fetch(change(f"mkdir g2; cd g2; {made}")).decode()
            patches = re.findall(r'data-path="g2/(.*?)".*?data-src="(.*?)"', hard)
            chat = client.call("/conversations", {"dir": str(workspace)})["id"]
            answers = [(name, answered(text)) for name, text in HARD_ANSWERS.items()]
            for what, paths in (("patches", patches), ("answers", answers)):
                costs = {name: _peak_growth(process, partial(client.fetch, path)) for name, path in paths}
                for index, (word, limit, unit) in enumerate([("slowest", 200, "ms"), ("largest", 50, "MB")]):
                    name = max(costs, key=lambda each: costs[each][index])
                    work = f"the {word} first rendering of {len(costs)} hard {what} ({name})"
                    yield at_most(work, costs[name][index], limit, unit=unit)
