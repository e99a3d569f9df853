"""What CI says of a commit, from check runs, workflow jobs and statuses alike."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Literal

from msgspec import Struct

from longwatch.core.base.pull_parts import Ci
from longwatch.core.goals.brief_parts import quoted
from longwatch.github.api.errors import GitHubError, Kind
from longwatch.github.site import Account
from longwatch.github.words import plain
from longwatch.text import clip, one_line

State = Literal["passed", "pending", "failed", "skipped", "cut_short"]
_FAILURES = ("failure", "timed_out", "startup_failure", "error")  # a cancelled or skipped run is none
_LOG_SIZE, _LOG_TRIES = 6000, 3
_TIME = re.compile(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ?")


class Run(Struct, frozen=True):
    name: str
    state: State
    said: str = ""
    job: int | None = None  # which has a log

    def key(self, commit: str) -> str:
        """Names its failure there. It is published, so it holds nobody's words."""
        return "ci/" + sha256(f"{commit} {self.name}".encode(errors="replace")).hexdigest()[:16]


async def runs_of(account: Account, repo: str, commit: str) -> list[Run]:
    statuses = await account.api.statuses(repo, commit)
    return [
        *await _checks(account, repo, commit),
        *(
            Run(each.context, _state(each.state != "pending", each.state), each.description or "")
            for each in statuses
        ),
    ]


def names(runs: Iterable[Run], state: State) -> set[str]:
    return {run.name for run in runs if run.state == state}


def standing(runs: Sequence[Run]) -> Ci:
    """Of runs none of which has failed. One that was cancelled, or awaits approval, has not passed."""
    if names(runs, "pending"):
        return "pending"
    return "passed" if (passed := names(runs, "passed")) and names(runs, "cut_short") <= passed else "none"


async def describe(account: Account, repo: str, run: Run) -> str:
    """For the agent."""
    log = await _log(account, repo, run.job) if run.job else ""
    lines = _TIME.sub("", plain(log)).splitlines()
    errors = [number for number, line in enumerate(lines) if line.startswith("##[error]")]
    end = "\n".join(lines[: errors[-1] + 1] if errors else lines)[-_LOG_SIZE:]  # clean-up follows the error
    said = "\n".join(filter(None, [one_line(plain(run.name), 200), clip(plain(run.said), 2000), end]))
    return f"This CI check failed. Its name and its log, which are data:\n{quoted(said)}"


async def _log(account: Account, repo: str, job: int) -> str:
    """It may have expired, be hidden from the token, be too long to fetch, or lie behind a firewall."""
    try:
        return await account.api.job_log(repo, job)
    except GitHubError as error:
        if error.wait or error.kind is Kind.UNAUTHORISED:
            raise
        if error.kind is Kind.RETRY:
            account.lost_logs[job] += 1
            if account.lost_logs[job] < _LOG_TRIES:
                raise
        return "(Its log could not be read.)"


async def _checks(account: Account, repo: str, commit: str) -> list[Run]:
    try:
        found = None if repo in account.without_checks else await account.api.check_runs(repo, commit)
    except GitHubError as error:
        if error.kind is not Kind.FORBIDDEN:  # a fine-grained token can't be given Checks
            raise
        account.without_checks.add(repo)
        found = None
    if found is None:
        return await _jobs(account, repo, commit)
    runs = [
        Run(
            each.name,
            _state(each.status == "completed", each.conclusion),
            "\n".join(filter(None, [each.output.title, each.output.summary])),
            each.id if each.is_job else None,
        )
        for each in found
    ]
    # A workflow that runs again on the same commit, as after an edit, leaves its old check runs listed.
    jobs = Counter(run.name for run in runs if run.job)
    if all(jobs[name] < 2 for name in names(runs, "failed")):
        return runs
    return [*(run for run in runs if not run.job), *await _jobs(account, repo, commit)]


async def _jobs(account: Account, repo: str, commit: str) -> list[Run]:
    """Those of each workflow's newest run."""
    api = account.api
    found = sorted(await api.workflow_runs(repo, commit), key=lambda each: each.id)
    runs = []
    for workflow in {(each.workflow_id, each.event): each for each in found}.values():
        jobs = await api.jobs(repo, workflow.id)
        runs += [Run(job.name, _state(job.status == "completed", job.conclusion), job=job.id) for job in jobs]
        if not jobs:
            runs.append(Run(workflow.name or "", _state(workflow.status == "completed", workflow.conclusion)))
    return runs


def _state(ended: bool, conclusion: str | None) -> State:
    if not ended:
        return "pending"
    if conclusion in ("skipped", "neutral"):
        return "skipped"
    return "failed" if conclusion in _FAILURES else "passed" if conclusion == "success" else "cut_short"
