"""Which machine gets which work, and what becomes of it when that machine is gone."""

import pytest

from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Conversation, ConversationSpec, Folder, Goal, GoalSpec, Workspace
from longwatch.core.base.values import Agent
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import finishing, goals, leases, todos
from longwatch.core.turns import conversations, turns
from longwatch.core.upkeep import relocation
from longwatch.core.views import status
from longwatch.errors import Conflict


def machine(tx, name, hosts=("codex",), workspace="shop"):
    if workspace and not workspaces.folder_on(tx, workspace, name):
        folder = Folder(workspace=workspace, machine=name, dir=f"/{name}/shop", path="/bin")
        workspaces.add_workspace(tx, OWNER, Workspace(id=workspace), folder)
    return runners.register(tx, name, 1, 0, True, hosts, 30).id


def add_goal(tx, **spec):
    return goals.add_goal(tx, OWNER, GoalSpec(objective="fix it", workspace="shop", **spec)).id


def needs(tx):
    return [(item.kind, item.subject) for item in attention.list_attention(tx).items]


def why(tx):
    return status.status(tx).waiting.items[0].detail


def test_a_terminal_takes_the_goal_that_it_holds_though_only_another_machine_has_the_host(store):
    here = store.write(machine, "a")
    store.write(machine, "b", ["claude"])
    goal = store.write(add_goal, agent=Agent("claude"))
    store.write(runners.hold_goal, here, goal)

    assert store.write(dispatch.advance_goal, here, goal).turn, "its first turn says what to install"


@pytest.mark.parametrize("wanted", [{"agent": Agent("claude")}, {"reviewer": Agent("claude")}])
def test_a_runner_takes_only_work_whose_workspace_and_hosts_it_has(store, wanted):
    both = ["codex", "claude"]
    lacking = [store.write(machine, "a", both, workspace=None), store.write(machine, "b")]
    store.write(runners.retire, store.write(machine, "c", both))
    goal = store.write(add_goal, **wanted)

    assert [store.write(dispatch.advance_goal, runner, goal).turn for runner in lacking] == [None, None]
    assert "has its host" in store.read(why)
    assert store.write(dispatch.advance_goal, store.write(machine, "c", both), goal).turn.machine == "c"
    assert store.read(get, Goal, goal).dir == "/c/shop"


def test_a_conversation_waits_aloud_for_the_machine_that_has_its_history(store):
    a, b = store.write(machine, "a"), store.write(machine, "b")
    chat = store.write(conversations.start_conversation, OWNER, ConversationSpec(workspace="shop")).id
    first = store.write(conversations.send, OWNER, chat, "one")
    store.write(dispatch.take_chat_turn, a, chat)
    store.write(turns.end_turn, first.id, turns.Ending())
    store.write(runners.retire, a)
    store.write(conversations.send, OWNER, chat, "two")

    assert [store.write(dispatch.take_chat_turn, b, chat) for _ in range(2)] == [None, None]

    assert store.read(needs) == [("machine", "a")]
    assert store.read(lambda tx: tx.column("SELECT turn FROM events WHERE kind = 'turn.waiting'")) == ["u2"]
    assert store.write(relocation.adopt, OWNER, "a", "b", set(), "/bin").conversations == [chat]
    assert store.write(dispatch.take_chat_turn, b, chat)
    assert (store.read(get, Conversation, chat).dir, store.read(needs)) == ("/b/shop", [])


def test_a_renewal_that_comes_late_but_first_keeps_the_work(store, clock):
    runner = store.write(machine, "a")
    clock.advance(31)
    store.write(runners.renew, runner, 30)
    store.write(runners.retire, runner, only_if_expired=True)
    assert store.read(runners.present, runner)
    clock.advance(31)
    store.write(runners.retire, runner, only_if_expired=True)
    with pytest.raises(Conflict, match="took over"):
        store.write(runners.renew, runner, 30)


@pytest.mark.parametrize(("keep_done", "done"), [(False, 0), (True, 1)])
def test_a_goal_is_restarted_only_once_its_machine_is_silent_and_does_lost_work_again(
    store, clock, keep_done, done
):
    a, goal = store.write(machine, "a"), store.write(add_goal)
    for title in ("one", "two"):
        store.write(todos.add_todo, OWNER, goal, title)
    store.write(finishing.finish_todo, OWNER, "t1", store.write(leases.claim, OWNER, goal).lease)
    old = store.write(dispatch.advance_goal, a, goal).turn
    restart = (relocation.restart_goal, OWNER, goal, "b", "/b/shop", "/bin", keep_done)
    with pytest.raises(Conflict, match="still has a runner"):
        store.write(*restart)
    clock.advance(31)

    assert store.write(*restart).todos.done == done

    with pytest.raises(Conflict, match="has been stopped"):
        store.read(turns.live, old.id)
    assert store.write(dispatch.advance_goal, store.write(machine, "a"), goal).turn is None
    assert store.write(dispatch.advance_goal, store.write(machine, "b"), goal).turn.folder == "/b/shop"


def test_the_owner_is_no_longer_asked_about_a_machine_once_nothing_waits_for_it(store):
    other = store.write(machine, "b", workspace=None)
    store.write(runners.retire, store.write(machine, "a"))
    goal = store.write(add_goal)
    store.write(dispatch.advance_goal, other, goal)
    assert store.read(needs) == [("machine", "a")]
    assert "no runner is up on a" in store.read(why)

    store.write(goals.cancel_goal, OWNER, goal)
    store.write(dispatch.advance_goal, other, goal)

    assert store.read(needs) == []
