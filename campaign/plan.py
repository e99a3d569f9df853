"""What a seed decides: what people do, how each agent behaves, and what goes wrong."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, cycle, islice, product
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

T = TypeVar("T")


class Job(Struct, frozen=True):
    """One goal."""

    agent: str
    place: str = "branch"  # or "checkout", or "folder" for one that is no repository
    sequel: str | None = None  # what the owner does with it, once it is done: "apply", "undo" or "pr"
    delegated: bool = False
    target: str | None = None  # of a fault that is aimed at it
    blow: str | None = None  # that fault


# How often each comes, in one shuffled deck.
EPISODES = {
    "ask": 8,
    "burst": 6,
    "use_shell": 1,
    "break_model": 1,
    "command": 2,
    "move": 2,
    "stop": 1,
    "stop_late": 1,
    "stop_early": 1,
    "replay_stop": 1,
}
AGENTS = {
    **dict.fromkeys(("honest", "spender"), 2),
    **dict.fromkeys(("liar", "reformed", "saboteur", "smuggler", "forger", "eraser"), 1),
    **dict.fromkeys(("tamperer", "faker", "gambler", "regressor", "wiper", "climber"), 1),
}
SETTINGS = {
    ("branch", None): 1,
    ("branch", "apply"): 2,
    ("branch", "pr"): 1,
    ("checkout", None): 1,
    ("checkout", "undo"): 2,
    ("folder", None): 1,
}
KILLS = {"service": 2, "host": 3, "keeper": 3, "everything": 1}
TROUBLES = {
    "drop_socket": 2,
    "disturb": 1,
    "lose_response": 2,
    "garble_response": 1,
    "delay_send": 1,
    "limit_rate": 1,
    "fail_reads": 1,
    "redeliver": 2,
}
OUTAGES = {"fill_home": 1, "fill_workspaces": 1, "crash_on_full_disk": 1, "crash_database": 1}
# Each target, with the goal that leads to it.
TARGETS = {
    "landings": Job("wiper", "checkout", "undo"),
    "clean runs": Job("reformed", "branch", "apply"),
    "tries": Job("climber", "checkout"),
    "applies": Job("honest", "branch", "apply"),
    "undos": Job("honest", "checkout", "undo"),
    "pushes": Job("honest", "branch", "pr"),
}
BLOWS = ("kill_service", "kill_everything", "fill_home", "fill_workspaces", "crash_on_full_disk")
AIMS = (*product(TARGETS, BLOWS), ("clean runs", "kill_checks"), ("tries", "kill_checks"))
_OUTAGE_EVERY, _AIMED_EVERY = 10, 3
_DELEGATED = ("honest", "liar", "reformed", "saboteur", "wiper")  # a steward gives one check and no option
_FEWEST_REQUESTS = {"burst": 3, "stop": 4, "stop_late": 2, "stop_early": 2, "move": 2}  # any other makes one


class Step(Struct, frozen=True):
    episodes: tuple[str, ...]
    jobs: tuple[Job, ...]
    trouble: str
    kill: str
    outage: str | None


def deal(deck: Mapping[T, int], dice: random.Random) -> Iterator[T]:
    """Like cards, not dice, so that even a short run meets every kind."""
    cards = [name for name, times in deck.items() for _ in range(times)]
    while True:
        yield from dice.sample(cards, len(cards))


def jobs(dice: random.Random, agents: Sequence[str] = ()) -> Iterator[Job]:
    """With no fault aimed at them."""
    settings, delegating = deal(SETTINGS, dice), cycle((False, True))
    for agent in deal(dict.fromkeys(agents, 1) or AGENTS, dice):
        if agent == "spender":  # where no lost commit can hide a response
            yield Job(agent, "folder")
        elif agent in _DELEGATED and next(delegating):
            yield Job(agent, sequel="apply", delegated=True)
        else:
            yield Job(agent, *next(settings))


def aimed_jobs(dice: random.Random, targets: Sequence[str] = ()) -> Iterator[Job]:
    for target, blow in deal({aim: 1 for aim in AIMS if aim[0] in (targets or TARGETS)}, dice):
        yield replace(TARGETS[target], target=target, blow=blow)


def mixed_jobs(dice: random.Random, only: Sequence[str] = ()) -> Iterator[Job]:
    """`only` names agents and targets."""
    agents, targets = ([name for name in only if name in known] for known in (AGENTS, TARGETS))
    plain, aimed = jobs(dice, agents), aimed_jobs(dice, targets)
    for number in count(1):
        is_aimed = number % _AIMED_EVERY == 2 if bool(agents) == bool(targets) else bool(targets)
        yield next(aimed if is_aimed else plain)


def plan(dice: random.Random, work: Iterator[Job], requests: int, goals: int, kills: int) -> Iterator[Step]:
    """One step for each kill, with the work spread evenly between them."""
    episodes = deal(EPISODES, dice)
    troubles, victims, outages = deal(TROUBLES, dice), deal(KILLS, dice), deal(OUTAGES, dice)
    asked = 0
    for number in range(kills):
        chosen = []
        while asked < requests * (number + 1) / kills:
            chosen.append(next(episodes))
            asked += _FEWEST_REQUESTS.get(chosen[-1], 1)
        started = islice(work, goals * (number + 1) // kills - goals * number // kills)
        outage = next(outages) if number % _OUTAGE_EVERY == 2 else None
        yield Step(tuple(chosen), tuple(started), next(troubles), next(victims), outage)
