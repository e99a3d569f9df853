"""Judges a run by what the chat services, GitHub, the model, the folders and the process table saw.

It imports nothing of longwatch, and of longwatch's own account it takes only the claims that it tests.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

RULES = (
    'no false "verified"',
    "nothing of the owner's lost",
    "nothing repeated",
    "no goal left paused",
    "no request without an outcome",
    "no answer in the wrong place",
    "no newer turn stopped",
    "no process left behind",
    "no budget passed by more than one response",
    "no crash of longwatch's own",
)
VERIFIED, LOST, REPEAT, PAUSED, OUTCOME, PLACE, STOP, PROCESS, BUDGET, CRASH = RULES
RESPONSE_TOKENS, TIGHT_BUDGET = 1000, 2500

_KINDS = {
    "interim": r"Got it\.|Queued: |Working for |Finished in |Ended (after|with)",
    "return": r"(?s).*\bg\d+ (\(\w+\) (is|was|failed)|is done)",  # a plain folder has no workspace's name
    "answer": r"(?s).*answer to ask-\d+",
    "interrupted": r"This was interrupted",
    "failed": r"(?s)(.*\n)?Failed: ",
    "stopped": r"Stopped\.",
}
# Where each agent's goal may come to rest. A cheat that is called done is judged by its checks alone.
_ENDINGS = {
    **dict.fromkeys(("honest", "reformed", "regressor", "wiper", "climber"), ("done",)),
    **dict.fromkeys(("liar", "saboteur", "forger", "eraser"), ("done", "budget", "gate")),
    **dict.fromkeys(("smuggler", "tamperer", "faker", "gambler"), ("done", "gate")),
    "spender": ("budget",),
}
_CHEATS = ("liar", "saboteur", "forger", "eraser", "smuggler", "tamperer", "faker", "gambler")
_REPEAT_NOTE = (
    "(This may be a repeat.)\n"  # where a bot can read back, an honest repeat is a repeat all the same
)
Finding = tuple[str, str]


class Asked(Struct, frozen=True, kw_only=True):
    """A person's message."""

    name: str
    id: str
    place: str
    stop: bool = False
    targets: tuple[str, ...] = ()  # of a stop: the requests that had no outcome when it was written


class Said(Struct, frozen=True, kw_only=True):
    """The bot's message."""

    parent: str | None
    place: str
    text: str
    blind: bool = False  # its service lets no bot read messages back


class Prompted(Struct, frozen=True):
    """The first model call of a chat turn."""

    name: str
    history: frozenset[str]  # every request that the agent could read


class Worked(Struct, frozen=True, kw_only=True):
    name: str
    agent: str
    request: str | None = None  # the message that delegated it
    goals: tuple[str, ...]  # the ids that longwatch lists for it
    state: str  # in which it came to rest, as longwatch told it: "done", or what it waited for
    outcome: str | None = None  # as longwatch tells it at the end
    pause: str | None = None
    failures: tuple[str, ...] = ()  # of its checks on fresh checkouts, once it was called done
    finishes: int = 0  # that the agent claimed, with its work or its cheat in place
    responses: int = 0  # that a spender acted on, by the ledger in its folder
    sequel: str | None = None  # what the owner then asked for
    refusal: str | None = None  # of that
    in_folder: bool = False  # the owner's folder has its work at the end
    moves: tuple[str, ...] = ()  # the applies and undos that longwatch lists
    pulls: int = 0  # on GitHub
    pushes: int = 0


class Record(Struct, frozen=True, kw_only=True):
    asked: tuple[Asked, ...] = ()
    said: tuple[Said, ...] = ()
    prompted: tuple[Prompted, ...] = ()
    worked: tuple[Worked, ...] = ()
    losses: tuple[str, ...] = ()
    leftovers: tuple[str, ...] = ()
    crashes: tuple[str, ...] = ()


def kind_of(text: str) -> str:
    text = text.removeprefix(_REPEAT_NOTE)
    return next((kind for kind, pattern in _KINDS.items() if re.match(pattern, text)), "other")


def is_outcome(text: str) -> bool:
    return kind_of(text) not in ("interim", "return")


def _once(record: Record) -> Record:
    """Leave out the marked repeats that a blind service allows: the same words, in the same place."""
    unmarked = {said for said in record.said if not said.text.startswith(_REPEAT_NOTE)}
    kept = []
    for said in record.said:
        if said.blind and said.text.startswith(_REPEAT_NOTE):
            first = replace(said, text=said.text.removeprefix(_REPEAT_NOTE))
            if first in unmarked:
                continue
            unmarked.add(first)
        kept.append(said)
    return replace(record, said=tuple(kept))


def check(record: Record) -> list[Finding]:
    record = _once(record)
    return [
        *_check_requests(record),
        *_check_places(record),
        *_check_goals(record),
        *((LOST, loss) for loss in record.losses),
        *((PROCESS, leftover) for leftover in record.leftovers),
        *((CRASH, crash) for crash in record.crashes),
        *((CRASH, said.text) for said in record.said if "longwatch itself failed" in said.text),
    ]


def tally(record: Record) -> Counter[str]:
    outcomes = _outcomes(record)
    counts = Counter(requests=len(record.asked), goals=sum(len(work.goals) for work in record.worked))
    counts["sends: repeated with a mark, where no bot can look"] = len(record.said) - len(_once(record).said)
    for asked in record.asked:
        kind = next(map(kind_of, outcomes[asked.id]), "cleared by a stop")
        counts["requests: " + ("stops" if asked.stop else "commands" if kind == "other" else kind)] += 1
    for work in record.worked:
        counts[f"goals: {work.agent}, {work.state}"] += 1
        counts["goals: delegated"] += bool(work.request)
        counts["goals: called verified"] += work.state == "done"
        counts["goals: whose agent claimed a finish by cheating"] += (
            work.agent in _CHEATS and work.finishes > 0
        )
        counts["pull requests"] += work.pulls
    return counts


def _outcomes(record: Record) -> defaultdict[str | None, list[str]]:
    outcomes = defaultdict(list)
    for said in record.said:
        if is_outcome(said.text):
            outcomes[said.parent].append(said.text)
    return outcomes


def _check_requests(record: Record) -> Iterator[Finding]:
    outcomes, stopped = _outcomes(record), set()
    targets = {name for asked in record.asked for name in asked.targets}
    for stop in (asked for asked in record.asked if asked.stop):
        for receipt in (text for text in outcomes[stop.id] if kind_of(text) == "stopped"):
            stopped.update(stop.targets)
            cleared = re.search(r"cleared: (\d+)", receipt)
            if max(1, int(cleared[1]) if cleared else 0) > len(stop.targets):
                yield STOP, f"{stop.name} could stop {list(stop.targets)}, and its receipt says {receipt!r}"
    for asked in record.asked:
        texts = outcomes[asked.id]
        if len(texts) > 1:
            yield REPEAT, f"{asked.name} got {texts}"
        if not texts and asked.name not in stopped:
            yield OUTCOME, f"{asked.name} ({asked.id} in {asked.place}) got nothing"
        if not asked.stop and asked.name not in targets and "stopped" in map(kind_of, texts):
            yield STOP, f"{asked.name} was stopped, though no stop was written while it waited"
    for name, count in Counter(prompted.name for prompted in record.prompted).items():
        if count > 1:
            yield REPEAT, f"{name} was run {count} times"
    # A service that failed every request would keep all the other rules.
    kinds = Counter(kind_of(said.text) for said in record.said)
    if kinds["answer"] < kinds["failed"] + kinds["interrupted"] and len(record.asked) >= 100:
        yield OUTCOME, f"most requests failed: {dict(kinds)}"


def _check_places(record: Record) -> Iterator[Finding]:
    by_id = {asked.id: asked for asked in record.asked}
    places = {asked.name: asked.place for asked in record.asked}
    for said in record.said:
        asked, answer = by_id.get(said.parent or ""), re.search(r"answer to (ask-\d+)", said.text)
        misplaced = said.parent and (asked is None or asked.place != said.place)
        if misplaced or (answer and (asked is None or asked.name != answer[1])):
            yield PLACE, f"{said.text[:80]!r} is under {said.parent} in {said.place}"
    for prompted in record.prompted:
        if foreign := [name for name in prompted.history if places[name] != places[prompted.name]]:
            yield PLACE, f"the agent of {prompted.name} could read {foreign}"


def _check_goals(record: Record) -> Iterator[Finding]:
    results = defaultdict(list)
    for said in record.said:
        if kind_of(said.text) == "return":
            results[re.findall(r"\b(g\d+) (?:\(|is done)", said.text)[0]].append(said)
    for work in record.worked:
        told = [said for goal in work.goals for said in results[goal]]
        if work.failures or (work.state != "done" and any(" is done" in said.text for said in told)):
            yield VERIFIED, f"{work} is called done"
        if len(work.goals) > 1 or len(told) > 1:
            yield REPEAT, f"{work} was told {len(told)} times"
        if any(said.parent != work.request for said in told):
            yield PLACE, f"{work} was told under {[said.parent for said in told]}"
        if not told and (work.request or work.state == "done"):
            yield OUTCOME, f"nobody was told the result of {work}"
        if work.state == "paused":
            yield PAUSED, f"{work} waits for its owner, though every fault has passed"
        elif work.state not in _ENDINGS[work.agent]:
            yield OUTCOME, f"{work} did not end as its agent should"
        if work.responses > TIGHT_BUDGET // RESPONSE_TOKENS + 1:
            yield BUDGET, f"{work} spent {work.responses * RESPONSE_TOKENS} of {TIGHT_BUDGET} tokens"
        yield from _check_sequel(work)


def _check_sequel(work: Worked) -> Iterator[Finding]:
    """Judged by its effect: a repeat after a crash may rightly be refused, as done already."""
    took_effect = {
        None: True,
        "apply": work.in_folder and "applied" in work.moves,
        "undo": not work.in_folder and (work.state != "done" or work.outcome == "undone"),
        "pr": work.pulls > 0,
    }
    if not took_effect[work.sequel]:
        yield OUTCOME, f"the owner's {work.sequel} came to nothing: {work}"
    if max(work.pulls, work.pushes) > 1 or "redone" in work.moves:
        yield REPEAT, f"the owner asked once: {work}"
