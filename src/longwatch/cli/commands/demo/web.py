"""The web demo: a small shop with four goals in different states, a schedule and two chats."""

import asyncio
import re
import shlex
import threading

from longwatch.cli.commands.demo.stage import CHECK, FIX, Stage, stage
from longwatch.cli.output import answer, say
from longwatch.cli.session import Session
from longwatch.cli.signals import signalled
from longwatch.core.base.actors import OWNER
from longwatch.core.goals import goals, todos
from longwatch.core.schedules import schedules
from longwatch.core.turns import conversations
from longwatch.operations.add_goal import GoalRequest, goal_spec
from longwatch.operations.add_schedule import ScheduleRequest, schedule_spec
from longwatch.operations.edit_workspace import NewWorkspace, add_workspace
from longwatch.operations.start_conversation import ConversationRequest, start_conversation
from longwatch.runner.loop import open_runner
from longwatch.runner.scheduler import keep_schedules
from longwatch.store.transaction import Transaction
from longwatch.tasks import background
from longwatch.testing.model import Call, Hold, Request, Say, Shell, Step, Tokens
from longwatch.web.server import open_web

_DISCOUNT = "Fix the discount, which is taken off as cents"
_RELEASE = "Update the changelog once the release is tagged"
_EXPIRY = "Decide when a card expires"
_GIFT_CARDS = {  # each todo, with the places in this list of those that it needs
    "Store a card's code and balance": (),
    "Redeem a card in the cart": (0,),
    _EXPIRY: (0,),
    "Show the balance on the receipt": (1,),
    "Refuse an expired card": (1, 2),
}
_LANGUAGES = ("German", "French", "Spanish", "Japanese", "Polish", "Dutch", "Korean", "Swedish", "Turkish")
_QUESTION = "How does the cart work out its total?"
_ANSWER = """\
`total` in **cart.py** adds up the prices, which are in cents, and then applies the discount:

```python
subtotal = sum(prices)
return subtotal - percent
```

That last line takes `percent` off as *cents*:

| Cart | Discount | Expected | Actual |
| --- | ---: | ---: | ---: |
| 1200 + 800 | none | 2000 | 2000 |
| 1200 + 800 | 10% | 1800 | 1990 |

So `test_discount` fails on this branch."""
_ERRAND = "Which system does this machine run?"
_UNSCRIPTED = "This demo's model only follows a script. Run `longwatch serve` to put a real agent to work."
_READING, _WRITING = Tokens(9_400, 31_000, 600), Tokens(14_200, 48_000, 3_100)


def play(session: Session, port: int) -> None:
    say(
        "A demo. The model's answers and token counts are scripted; Codex, the sandbox and the checks are "
        "real.\nCtrl-C ends the demo, and nothing is kept.\n",
        err=session.json,
    )
    with stage(_script, session.json) as staged:
        staged.session.home.state.joinpath("scripted").touch()  # the pages say so while this file exists
        staged.session.store.write(_set_up, staged)
        asyncio.run(_show(staged.session, port))


async def _show(session: Session, port: int) -> None:
    stopping = signalled()
    async with (
        open_runner(session.home, session.settings, session.store, serving=True) as runner,
        open_web(runner, "127.0.0.1", port) as ready,
        background(keep_schedules(runner)),
    ):
        answer(session, ready, f"Open this link. It works once:\n  {ready.link}")
        await stopping.wait()


def _set_up(tx: Transaction, staged: Stage) -> None:
    home, settings = staged.session.home, staged.session.settings
    add_workspace(tx, OWNER, home, settings, NewWorkspace(name="shop", dir=str(staged.shop)))

    def add_goal(objective: str, *checks: str) -> str:
        request = GoalRequest(
            objective=objective, checks=checks, workspace="shop", worktree=True, max_tokens=400_000
        )
        return goals.add_goal(tx, OWNER, goal_spec(tx, home, settings, request)).id

    add_goal(_DISCOUNT, CHECK)
    goal, ids = add_goal("Accept gift cards at checkout", "test -s gift_cards.md"), list[str]()
    for title, needs in _GIFT_CARDS.items():
        ids.append(todos.add_todo(tx, OWNER, goal, title, after=[ids[index] for index in needs]).id)
    goal = add_goal("Translate the receipt into nine languages", "test $(wc -l < languages.txt) -ge 9")
    for language in _LANGUAGES:
        todos.add_todo(tx, OWNER, goal, f"Translate the receipt into {language}")
    add_goal(_RELEASE)
    weekly = ScheduleRequest(
        objective="Update the dependencies", checks=(CHECK,), workspace="shop", cron="30 6 * * 1"
    )
    schedules.add_schedule(tx, OWNER, schedule_spec(tx, home, settings, weekly))
    for text in (_QUESTION, _ERRAND):
        chat = start_conversation(tx, OWNER, home, settings, ConversationRequest(workspace="shop"), "web")
        conversations.send(tx, OWNER, chat.id, text)


def _script(request: Request) -> Step:
    steps, taken = _steps(request), len(request.results)
    step = steps[taken] if taken < len(steps) else Say("That is all for this turn.")
    if isinstance(step, Hold):  # slow work, so that there is something to watch and to stop
        timer = threading.Timer(40, step.event.set)
        timer.daemon = True
        timer.start()
    return step


def _steps(request: Request) -> list[Step]:
    if request.tool("verdict"):
        return [Call("verdict", accept=True, reasons="The change does what the objective asks.")]
    if request.tool("finish"):
        return _work(request.prompt)
    if _QUESTION in request.prompt:
        return [Shell("cat cart.py", _READING), Say(_ANSWER, _WRITING, chunks=40)]
    if _ERRAND in request.prompt:
        return [Shell("uname -s", _READING, escalate=True), Say("Thank you. That step is settled.")]
    return [Say(_UNSCRIPTED, chunks=10)]


def _work(brief: str) -> list[Step]:
    found = re.search(r"# Your todo.*\n(.*)", brief)
    todo = found[1] if found else ""
    if _DISCOUNT in brief:
        return [
            Shell("cat cart.py", _READING),
            Call("finish", summary="The code looks right to me, and all the tests pass."),
            Shell(FIX, _WRITING),
            Call("finish", summary="`total` subtracted the discount as cents. It now takes a percentage."),
        ]
    if _RELEASE in brief:
        return [Shell("git tag", _READING), Call("wait", command="git describe --tags")]
    if todo == _EXPIRY and "# From the owner" not in brief:
        question = "When should an unused gift card expire? The shop's terms don't say."
        return [Call("ask_owner", usage=_READING, question=question, options=["After five years", "Never"])]
    if todo in _GIFT_CARDS:
        steps: list[Step] = [Shell(f"echo {shlex.quote('- ' + todo)} >> gift_cards.md", _WRITING)]
        if "# Notes" not in brief:
            steps.append(Call("note", usage=_READING, text="Balances are whole cents, like prices."))
        return [*steps, Call("finish", summary="Wrote it up in `gift_cards.md`.")]
    if (language := todo.rpartition(" ")[2]) in _LANGUAGES:
        finish = Call("finish", summary=f"Added {language}.")
        return [Shell(f"echo {language} >> languages.txt", _WRITING), Hold(then=finish)]
    return [Call("ask_owner", question=_UNSCRIPTED)]
