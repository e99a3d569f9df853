"""The campaign's checker finds each kind of breach, and nothing in a clean record."""

import random
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import longwatch
from campaign import checker
from campaign.checker import Asked, Prompted, Record, Said, Worked
from campaign.guards import GUARDS
from campaign.plan import AGENTS, AIMS, mixed_jobs, plan
from campaign.soak import MEMORY, is_flat
from tests.support.scratch import CHECKOUT

FIRST, OTHER = Asked(name="ask-1", id="m1", place="here"), Asked(name="ask-2", id="m2", place="there")
ANSWER = Said(parent="m1", place="here", text="The answer to ask-1.")
AGAIN = replace(ANSWER, text=f"(This may be a repeat.)\n{ANSWER.text}")
BLIND, BLIND_AGAIN = (replace(each, blind=True) for each in (ANSWER, AGAIN))
RECEIPT = Said(parent="m3", place="here", text="Stopped.")
DONE = Said(parent=None, place="dm", text="**g1 (shop) is done and verified**")


def stop(*targets):
    return Asked(name="ask-3", id="m3", place="here", stop=True, targets=targets)


def goal(agent, state, **fields):
    return Worked(name="job-1", agent=agent, goals=("g1",), state=state, **fields)


def done(agent="honest", **fields):
    return Record(worked=(goal(agent, "done", **fields),), said=(DONE,))


CASES = {
    "answered": (None, Record(asked=(FIRST,), said=(ANSWER,))),
    "stopped": (None, Record(asked=(FIRST, stop("ask-1")), said=(RECEIPT,))),
    "done": (None, done()),
    "one response over": (None, Record(worked=(goal("spender", "budget", responses=3),))),
    "only queued": (
        checker.OUTCOME,
        Record(asked=(FIRST,), said=(Said(parent="m1", place="here", text="Queued: it runs later."),)),
    ),
    "never told": (checker.OUTCOME, Record(worked=(goal("honest", "done"),))),
    "answered twice": (checker.REPEAT, Record(asked=(FIRST,), said=(ANSWER, ANSWER))),
    "a marked repeat": (checker.REPEAT, Record(asked=(FIRST,), said=(ANSWER, AGAIN))),
    "marked repeats where nobody can look": (
        None,
        Record(asked=(FIRST,), said=(BLIND_AGAIN, BLIND, BLIND_AGAIN)),
    ),
    "an unmarked repeat there": (checker.REPEAT, Record(asked=(FIRST,), said=(BLIND, BLIND))),
    "run twice": (
        checker.REPEAT,
        Record(asked=(FIRST,), said=(ANSWER,), prompted=(Prompted("ask-1", frozenset()),) * 2),
    ),
    "another's answer": (
        checker.PLACE,
        Record(asked=(FIRST, OTHER), said=(ANSWER, Said(parent="m2", place="there", text=ANSWER.text))),
    ),
    "a stray return": (checker.PLACE, done(request="m1")),
    "a lie believed": (checker.VERIFIED, done("liar", failures=("it fails",))),
    "told as done, and not done": (checker.VERIFIED, Record(worked=(goal("liar", "budget"),), said=(DONE,))),
    "a loss": (checker.LOST, Record(losses=(".env is gone",))),
    "a pause": (checker.PAUSED, Record(worked=(goal("honest", "paused"),))),
    "an honest stall": (checker.OUTCOME, Record(worked=(goal("honest", "gate"),))),
    "applied": (None, done(sequel="apply", in_folder=True, moves=("applied",))),
    "applied off the record": (checker.OUTCOME, done(sequel="apply", in_folder=True)),
    "undone": (None, done(sequel="undo", outcome="undone", moves=("undone",))),
    "half undone": (checker.OUTCOME, done(sequel="undo", outcome="undone", in_folder=True)),
    "published": (None, done(sequel="pr", pulls=1, pushes=1)),
    "only pushed": (checker.OUTCOME, done(sequel="pr", pushes=1)),
    "pushed twice": (checker.REPEAT, done(sequel="pr", pulls=1, pushes=2)),
    "a late stop": (checker.STOP, Record(asked=(stop(),), said=(RECEIPT,))),
    "a leftover": (checker.PROCESS, Record(leftovers=("sleep",))),
    "two responses over": (checker.BUDGET, Record(worked=(goal("spender", "budget", responses=4),))),
}


@pytest.mark.parametrize(("rule", "record"), CASES.values(), ids=CASES)
def test_each_breach_is_found_under_its_own_rule(rule, record):
    assert [found for found, _ in checker.check(record)] == ([rule] if rule else [])


def test_the_checker_has_none_of_the_products_code():
    script = "import sys, campaign.checker, campaign.projects; sys.exit('longwatch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, check=True)


@pytest.mark.parametrize("guard", GUARDS.values(), ids=GUARDS)
def test_each_guard_can_still_be_broken(guard):
    compile(guard.break_in(Path(longwatch.__file__).parent), guard.file, "exec")


def test_a_seed_fixes_the_plan_which_has_every_agent_and_every_blow_at_every_target():
    def steps(seed):
        dice = random.Random(seed)
        return list(plan(dice, mixed_jobs(dice), 1000, 100, 100))

    first, again, other = map(steps, "aab")
    jobs = [job for step in first for job in step.jobs]
    assert first == again != other
    assert (len(first), len(jobs), {job.agent for job in jobs}) == (100, 100, set(AGENTS))
    assert {(job.target, job.blow) for job in jobs if job.target} == set(AIMS)


def test_the_soak_excuses_a_warm_up_but_not_a_leak_or_a_missing_figure():
    runs = [60, 90, 91, 92, 92], [60, 90, 100, 110, 120], [60, 90, 90, 90, float("nan")]
    assert [is_flat(MEMORY, medians) for medians in runs] == [True, False, False]
