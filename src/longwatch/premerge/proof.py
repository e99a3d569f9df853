"""Proving that a new test catches what the change fixes."""

import asyncio
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from longwatch.home import Home
from longwatch.premerge.change import Change
from longwatch.premerge.checks import Run, ending, inside
from longwatch.premerge.report import CheckResult
from longwatch.workspace.git import join, readable
from longwatch.workspace.patterns import tests_among

# Otherwise an editable install would lead both runs to the user's own checkout.
_OWN_SOURCE = 'export PYTHONPATH="$PWD/src:$PWD${PYTHONPATH:+:$PYTHONPATH}"; '


async def prove(home: Home, change: Change, command: str, setup: str | None, run: Run) -> CheckResult:
    """Run `command` on the base with the change's tests, then on the change.

    Both runs get a scratch folder, so that a failure for want of some ignored file proves nothing.
    """
    began = time.monotonic()

    def outcome(result: str, output: str, passed: bool = False) -> CheckResult:
        return CheckResult(
            name="proves",
            passed=passed,
            command=command,
            reason="--proves asked for it",
            result=result,
            seconds=round(time.monotonic() - began, 2),
            output=output,
        )

    if not setup:  # then it borrows the checkout's tools; a `setup` would install into them
        run = inside(change.repository.root, run)
    tests, failure = _tests(change, command), ""
    for side, files in (("the base", tests), ("the change", set(change.files))):
        with TemporaryDirectory(prefix="proof-", dir=home.worktrees(), ignore_cleanup_errors=True) as scratch:
            folder = await asyncio.to_thread(_check_out, change, files, Path(scratch))
            run_there = inside(folder, run)
            if setup and not (result := await run_there(_OWN_SOURCE + setup)).passed:
                return outcome(f"setup on {side} {ending(result)}", result.output)
            result = await run_there(_OWN_SOURCE + command)
        if files is tests and result.passed:
            return outcome("passes on the base too, so it proves nothing", result.output)
        failed_as_it_should = files is tests and result.started and not result.timed_out
        if not (result.passed or failed_as_it_should):
            return outcome(f"{ending(result)} on {side}, in a scratch checkout", result.output)
        if failed_as_it_should:
            failure = result.output  # only a reader can tell whether it failed for the right reason
    return outcome("fails on the base and passes with the change", failure, passed=True)


def _tests(change: Change, command: str) -> set[str]:
    """The changed files that are tests, by their names or because the command runs them as tests."""
    words = {word.removeprefix("./") for word in re.split(r"""[\s'";&|=]+""", command)}
    selected = {word.partition("::")[0] for word in words if "::" in word}
    return {*tests_among(change.files), *selected, *(change.added & {word.split(":")[0] for word in words})}


def _check_out(change: Change, files: set[str], scratch: Path) -> Path:
    """Check out the merge base, with these files as the change has them."""
    folder = scratch / change.repository.root.name
    folder.mkdir()
    git = change.git.using(folder, GIT_WORK_TREE=folder, GIT_INDEX_FILE=scratch / "index")
    git.run("read-tree", change.merge_base)
    entries = (
        b"%s %s\t%s" % (mode, blob, path)
        for _, mode, _, blob, path in change.records
        if readable(path) in files
    )
    git.run("update-index", "-z", "--index-info", input=join(entries))
    git.run("checkout-index", "--all")
    return folder
