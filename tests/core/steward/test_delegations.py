"""What the steward may hand out and see."""

import pytest
from msgspec.structs import replace

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import OWNER, STEWARD
from longwatch.core.base.goal_parts import Origin
from longwatch.core.base.model import UNATTENDED, ConversationSpec, GoalSpec
from longwatch.core.base.slash import STEWARD_COMMANDS, parse_command
from longwatch.core.base.values import Access, Agent, Budget
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import control, gates, goals
from longwatch.core.steward import delegations, reports
from longwatch.core.turns import conversations
from longwatch.errors import Conflict, Forbidden, Invalid, LongwatchError, NotFound
from longwatch.settings import Program, Settings, Steward


def test_a_worker_gets_what_its_workspace_stores_and_no_more(desk, store):
    stored = {"agent": Agent("claude", "big"), "access": Access(network=True, env=("NPM_TOKEN",))}
    desk.add_workspace("blog", **stored)
    desk.settings = Settings(claude=Program(provider="local"))
    turn = desk.ask()

    goal = desk.goal(desk.delegate(workspace=" Blog ", turn=turn))

    assert (goal.agent, goal.access) == (Agent("claude", "big", "local"), stored["access"])
    assert (goal.worktree, goal.budget, goal.pool) == (True, Budget(), UNATTENDED)
    assert goal.origin == Origin(desk.conversation, turn.id, turn.route)
    for wider in (
        {"access": Access(network=True)},
        {"access": Access(allow_domain=("registry.test",))},
        {"agent": Agent("claude")},
        {"worktree": False},
        {"pool": None},
    ):
        with pytest.raises(LongwatchError):
            store.write(delegations.delegate, desk.settings, turn.id, replace(desk.spec("other"), **wider))
    assert len(desk.goals()) == 1


def test_a_replay_makes_no_second_goal_and_one_message_starts_only_so_many(desk):
    turn = desk.ask()
    first = desk.delegate(turn=turn)
    assert desk.delegate(turn=turn) == first
    turn = desk.ask("I asked you to fix it")
    assert desk.delegate(turn=turn) == first
    desk.finish(first)

    again = desk.delegate(turn=turn)
    desk.finish(again)
    assert desk.delegate(turn=turn) == again != first
    for number in range(delegations.MOST_PER_TURN - 1):
        desk.delegate(f"job {number}", turn=turn)
    with pytest.raises(Invalid, match="at most 10"):
        desk.delegate("one more", turn=turn)


def test_only_a_live_turn_of_the_steward_with_the_right_acts(desk, store):
    goal, turn = desk.delegate("earlier"), desk.ask()
    withdrawn = Settings(steward=Steward(delegate=False))
    with pytest.raises(Forbidden, match="may not delegate"):
        store.write(delegations.delegate, withdrawn, turn.id, desk.spec())
    with pytest.raises(Forbidden, match="may not delegate"):
        store.write(delegations.correct, withdrawn, turn.id, goal, "do something else")

    chat = store.write(conversations.start_conversation, OWNER, ConversationSpec(workspace="shop"))
    store.write(conversations.send, OWNER, chat.id, "fix it")
    with pytest.raises(Forbidden, match="only the steward"):
        desk.delegate(turn=store.write(dispatch.take_chat_turn, desk.runner, chat.id)[0])

    store.write(control.stop, OWNER, desk.conversation)
    for late in (lambda: desk.delegate(turn=turn), lambda: store.write(delegations.stop, turn.id, goal)):
        with pytest.raises(Conflict, match="stopped"):
            late()
    assert [(each.id, each.state) for each in desk.goals()] == [(goal, "active")]


def test_the_steward_cannot_answer_a_gate_raise_a_budget_or_resume(desk, store):
    goal = desk.delegate()
    gate = store.write(gates.open_gate, OWNER, goal, "Which currency?")
    for operation, *arguments in [
        (gates.answer_gate, gate.id, "EUR"),
        (goals.raise_budget, goal),
        (goals.resume_goal, goal),
    ]:
        with pytest.raises(Forbidden):
            store.write(operation, STEWARD, *arguments)


def test_what_leaves_the_scope_is_neither_seen_nor_touched(desk, store, home):
    desk.add_workspace("diary")
    private, finished = desk.delegate("rewrite my secrets", "diary"), desk.delegate("sort secrets", "diary")
    desk.finish(finished)
    store.write(gates.open_gate, OWNER, private, "Which secrets?")
    for folder, objective in {"diary": "more secrets", "loose": "loose secrets", "shop": "tidy up"}.items():
        store.write(
            goals.add_goal,
            OWNER,
            GoalSpec(objective=objective, dir=f"{desk.code}/{folder}", machine=home.machine),
        )
    assert "rewrite my secrets" in store.read(reports.overview)

    store.write(workspaces.set_workspace, OWNER, "diary", steward=False)

    turn = desk.ask()
    seen = store.read(reports.overview) + store.write(reports.preface, turn.id)
    assert "tidy up" in seen
    assert "secrets" not in seen
    assert "diary" not in seen
    for reach in (
        lambda: store.read(reports.goal_result, private),
        lambda: store.write(delegations.stop, turn.id, private),
        lambda: store.write(delegations.correct, desk.settings, turn.id, private, "hurry"),
        lambda: desk.delegate(workspace="diary", turn=turn),
    ):
        with pytest.raises(NotFound):
            reach()


def test_the_overview_puts_what_needs_the_owner_first(desk, store):
    done, asking, running = (desk.delegate(objective) for objective in ("one", "two", "three"))
    desk.finish(done)
    desk.advance(running)
    store.write(gates.open_gate, OWNER, asking, "Which currency?")

    lines = store.read(reports.overview).splitlines()

    assert lines[:3] == ["Needs the owner:", "- g2 (gate q1): Which currency?", "Running:"]
    assert lines[3].startswith('- g3 in shop "three": running')
    assert "gate answer q1" in lines[5]
    assert lines[7].startswith('- g1 in shop "one": verified')
    assert lines[7].endswith("its return is not delivered yet")


def test_the_overview_counts_what_needs_the_owner_outside_any_goal(desk, store):
    store.write(attention.raise_item, "schedule", "s1", "diary is gone")
    overview = store.read(reports.overview)
    assert "belong to no goal: 1." in overview and "diary" not in overview


def test_a_delegation_that_no_service_can_take_says_so(desk, store):
    goal = desk.goal(desk.delegate())
    assert store.read(delegations.delay, goal) is None
    store.write(runners.retire, desk.runner)
    assert "no service is up" in store.read(delegations.delay, goal)


def test_a_preview_starts_once_on_confirm_and_returns_to_the_message_that_asked(desk):
    preview = desk.command("/Delegate  fix the app\r\nand keep the API\r\nCheck: make test")
    for shown in (
        "to shop?",
        "> and keep the API",
        "`make test`",
        "no network",
        "50 turns, 5,000,000 tokens, 8h",
    ):
        assert shown in preview
    assert not desk.goals()

    assert desk.command(" /CONFIRM ") == "g1 is queued in shop. Its result will come back here."
    assert desk.command("/confirm").startswith("Nothing waits")

    [goal] = desk.goals()
    assert (goal.objective, goal.checks) == ("fix the app\nand keep the API", ("make test",))
    assert goal.origin.route.request == "m1"
    assert [reply.request for reply in desk.replies("answer")] == ["m1", "m2", "m3"]


def test_a_preview_never_starts_once_cancelled_replaced_old_or_untrue(desk, store, clock, home):
    spoilers = [
        (lambda: desk.command("/cancel"), "Nothing waits"),
        (lambda: desk.command("/delegate nowhere: fix that"), "Nothing waits"),
        (lambda: clock.advance(15 * 60), "over 15 minutes old"),
        (
            lambda: store.write(workspaces.set_workspace, OWNER, "shop", access=Access(network=True)),
            "has changed",
        ),
        (lambda: home.config.write_text("[steward]\ndelegate = false\n"), "may not delegate"),
    ]
    for spoil, answer in spoilers:
        assert "/confirm" in desk.command("/delegate fix the app")
        spoil()
        assert answer in desk.command("/confirm")
    assert not desk.goals()


def test_a_confirm_that_arrives_late_starts_nothing_proposed_after_it(desk):
    desk.command("/delegate drop the tables", sent=200)
    assert "older than the preview" in desk.command("/confirm", sent=100)
    assert not desk.goals()
    assert "g1 is queued" in desk.command("/confirm", sent=300)


def test_an_unknown_or_ambiguous_workspace_is_asked_about(desk):
    desk.add_workspace("blog")
    desk.add_workspace("diary", steward=False)
    answers = {
        "/delegate": "Say what to do",
        "/delegate shop:": "Say what to do",
        "/delegate fix the workshop page": "Which workspace is this for: `blog`, `shop`?",
        "/delegate link the blog to the shop": "Which workspace",
        "/delegate shoq: fix the blog link": "There is no workspace `shoq`. Which",
        "/delegate diary: tidy up": "There is no workspace `diary`. Which",
        "/delegate fix the test in Shop.": "**Delegate this to shop?**",
        "/delegate BLOG: link to the shop": "**Delegate this to blog?**",
        "/delegate https://example.com/1 is a bug in shop": "**Delegate this to shop?**",
        "/delegate 修复测试": "要交给哪个工作区",
        "/delegate blog：修复测试": "**要把这项工作委派到 blog 吗？**",
        "/delegate修复shop的问题：测试失败": "**要把这项工作委派到 shop 吗？**",
        "/confirm": "g1 已在 shop 排队",
    }
    assert {text: desk.command(text)[: len(start)] for text, start in answers.items()} == answers


@pytest.mark.parametrize(
    "text", ["/delegated it", "/confirm that it works", "please /cancel", "/delegate/x.py"]
)
def test_a_message_that_only_resembles_a_command_is_none(text):
    assert parse_command(text, STEWARD_COMMANDS) is None
