"""Talking to real Codex from each chat service: Topics, commands, progress, files and cards."""

import threading

import pytest

from longwatch.channels.shared import progress
from longwatch.core.base import pull_parts
from longwatch.core.base.actors import OWNER, SERVICE
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, GoalSpec, GoalState
from longwatch.core.base.values import Budget, Problem, Spent
from longwatch.core.github import pulls
from longwatch.core.goals import gates, goals, returns
from longwatch.testing.model import Ask, Call, Hold, Say, Shell, Tokens
from tests.support.sleepers import busy, sleeper
from tests.support.waiting import is_running, wait_gone, wait_until


def test_each_topic_is_a_conversation_whose_messages_queue_in_order(crew, model):
    go = threading.Event()
    model.script = lambda request: (
        Hold(go, Say("did one")) if request.prompt == "one" else Say(f"did {request.prompt}")
    )
    topic = crew.ask("ann", "one")
    model.wait()
    crew.ask("bob", "two", topic)
    crew.hear(crew.ask("bob", "bananas"), "did bananas")
    go.set()
    crew.settle()
    assert [text for text in crew.said(topic) if text.startswith("did")] == ["did one", "did two"]
    assert "did one" in model.requests[-1].text and "bananas" not in model.requests[-1].text


def test_commands_are_offered_as_they_can_be_typed_and_the_owners_work_only_in_their_dm(crew, model):
    topic = crew.ask("olive", "/help")
    crew.ask("olive", "/help", crew.dm)
    crew.ask("olive", "/resume", topic)
    crew.ask("olive", "/delegate", crew.dm)
    crew.hear(crew.dm, crew.spelled("/delegate WORKSPACE"))
    crew.hear(topic, "only in the owner's DM")
    guests, owners = (crew.hear(where, crew.spelled("/stop: end")).text for where in (topic, crew.dm))
    assert crew.spelled("/confirm") in owners and "confirm" not in guests and not model.requests


@pytest.mark.suite_keeps(chat_kind=["slack"])
def test_the_steward_takes_a_goal_from_the_owners_dm(crew, model):
    crew.ask("olive", "/delegate shop: tidy up", crew.dm)
    crew.hear(crew.dm, crew.spelled("/confirm within"))
    model.script = [Hold()]
    crew.ask("olive", "/confirm", crew.dm)
    wait_until(lambda: crew.store.read(lambda tx: tx.first(Goal, "objective = 'tidy up'")))


@pytest.mark.suite_keeps(chat_kind=["slack", "telegram"])
def test_a_stop_is_its_requesters_and_ends_every_process_while_every_call_hangs(crew, model):
    model.script = busy
    topic = crew.ask("ann", "621")
    pid = sleeper(621)
    crew.ask("bob", "/stop", topic)
    crew.hear(topic, "Only the turn's requester")
    assert is_running(pid)

    with crew.scene.hanging():
        crew.ask("ann", "later", topic)
        crew.ask("ann", "/stop", topic)
        wait_gone(pid)
    crew.hear(topic, "Stopped. Queued messages cleared: 1.")
    assert [turn.state for turn in crew.turns()] == ["stopped", "stopped"]


@pytest.mark.suite_keeps(chat_kind=["slack", "telegram"])
def test_progress_is_one_message_with_a_stop_button(idle_crew, model, monkeypatch):
    crew, model.script = idle_crew, [Shell("echo s3cret"), Hold()]
    monkeypatch.setattr(progress, "PACE", progress.Pace(quiet=0, brisk=0.25))
    crew.start()
    topic = crew.ask("ann", "work")
    wait_until(lambda: "steps: 1" in crew.card(topic, "Stop").text)
    assert "s3cret" not in crew.card(topic, "Stop").text
    for person in ("bob", "eve"):
        assert "Only the turn's requester" in crew.press(person, topic, "Stop")
    assert crew.press("ann", topic, "Stop") == "Stopping…"
    crew.hear(topic, "Ended after")
    crew.hear(topic, "Stopped.")
    assert len(crew.said(topic)) == 2


@pytest.mark.suite_keeps(chat_kind=["telegram"])
def test_a_correction_enters_the_running_turn_for_its_requester_only(crew, model):
    go, steer = threading.Event(), "Steer the running turn"
    model.script = [Hold(go, Shell("true")), Say("first done"), Say("second done")]
    topic = crew.ask("ann", "paint it")
    model.wait()
    crew.ask("bob", "/steer make it green", topic)
    crew.hear(topic, "could not join")
    crew.ask("ann", "/steer make it red", topic)
    crew.ask("ann", "and glossy", topic)
    assert "Only the turn's requester" in crew.press("bob", topic, steer)
    assert "Offered" in crew.press("ann", topic, steer)
    acknowledged = "SELECT COUNT(*) FROM requests WHERE acknowledged"
    wait_until(lambda: crew.store.read(lambda tx: tx.value(acknowledged)) == 4)
    go.set()
    crew.settle()
    steered = model.requests[1].text
    assert (steered.count("make it red"), steered.count("and glossy"), steered.count("green")) == (1, 1, 0)
    assert crew.said(topic).count("Passed to the running turn.") == 2
    assert (len(model.requests), crew.said(topic)[-1]) == (3, "second done")


@pytest.mark.suite_keeps(chat_kind=["slack"])
def test_a_correction_with_nothing_to_correct_runs_by_itself_and_says_so(crew, model):
    go = threading.Event()
    model.script = [Hold(go, Say("painted"))]
    topic = crew.ask("ann", "/steer make it red")
    crew.hear(topic, "could not join a running turn")
    go.set()
    crew.hear(topic, "painted")
    assert model.requests[0].prompt == "make it red"


@pytest.mark.suite_keeps(chat_kind=["slack", "telegram"])
def test_a_file_and_a_quotation_reach_the_agent_and_its_file_comes_back(crew, model):
    def script(request):
        path = next((line[2:] for line in request.prompt.splitlines() if line.endswith("/data.csv")), None)
        steps = [Shell(f"cat {path}"), Call("send_file", path=path), Say("It is 41.")]
        return steps[len(request.results)] if path else Say("seen")

    model.script = script
    crew.bind_dm()
    crew.scene.attach("olive", "../data.csv", b"a,b\n1,41\n", crew.dm)
    answer = crew.hear(crew.dm, "It is 41.")
    wait_until(lambda: crew.scene.shown(crew.dm)[-1].file == b"a,b\n1,41\n")
    assert "1,41" in model.requests[1].results[0]

    crew.scene.quote("olive", "why?", crew.dm, answer.id)
    crew.hear(crew.dm, "seen")
    assert model.requests[-1].prompt == "In reply to:\n> It is 41.\n\nwhy?"


@pytest.mark.suite_keeps(chat_kind=["slack"])
def test_only_the_owner_approves_a_command_that_is_shown_exactly_and_only_once(crew, model, tmp_path):
    proof, dm = tmp_path / "outside", crew.dm
    commands = (f"echo ran >> {proof}", "echo \u202eko", "echo " + "x" * 13_000)
    steps = [Shell(command, escalate=True) for command in commands]
    model.script = [*steps, Ask("Which colour?", ("red", "blue")), Say("done")]
    crew.bind_dm()
    crew.ask("olive", "do it", dm)
    card = crew.card(dm, "Approve")
    assert commands[0] in card.text
    assert crew.press("ann", dm, "Approve") == "Only the owner can do that." and not proof.exists()
    assert crew.press("olive", dm, "Approve") == "Approved, once."
    for _ in commands[1:]:
        wait_until(lambda settled=card.id: crew.card(dm, "Deny").id != settled)
        card = crew.card(dm, "Deny")
        assert card.buttons == ("Deny",) and "\u202e" not in card.text
        assert crew.press("olive", dm, "Deny") == "Denied."
    crew.press("olive", dm, "blue")
    crew.hear(dm, "done")
    assert proof.read_text() == "ran\n" and "blue" in model.requests[-1].results[-1]


def test_the_owner_answers_gates_and_moves_goals_on_from_the_dm(crew):
    write, dm = crew.store.write, crew.dm
    spec = GoalSpec(
        objective="ship", dir=str(crew.shop), machine=crew.home.machine, manual=True, budget=Budget(turns=1)
    )
    goal = write(goals.add_goal, OWNER, spec)
    asked = [
        write(gates.open_gate, SERVICE, goal.id, f"Question {n}?", options=[f"yes {n}", "no"])
        for n in range(3)
    ]
    cards = [crew.card(dm, f"yes {n}") for n in range(3)]
    assert crew.spelled(f"/answer {asked[0].id} TEXT") in cards[0].text
    crew.ask("olive", f"/answer {asked[0].id} in the group")
    assert crew.press("ann", dm, "yes 0") == "Only the owner can do that."
    crew.press("olive", dm, "yes 0")
    crew.scene.quote("olive", "use port 9", dm, cards[1].id)
    crew.ask("olive", "/status", dm)
    crew.ask("olive", f"/answer {asked[2].id} 2", dm)  # no card numbers its options
    assert [crew.store.read(get, Gate, gate.id).answer for gate in asked] == ["yes 0", "use port 9", "2"]
    crew.hear(dm, f"Needs you (1)\n{asked[2].id}: Question 2?")

    write(goals.halt_goal, goal, Problem("broken", "the host is missing"))
    crew.press("olive", dm, "Resume")
    write(lambda tx: returns.halt(tx, tx.update(goal, spent=Spent(turns=1)), "budget", goal.id, "spent"))
    crew.press("olive", dm, "Raise the budget")
    goal = crew.store.read(get, Goal, goal.id)
    assert (goal.state, goal.budget.turns, crew.attention(), crew.turns()) == ("active", 2, [], [])


@pytest.mark.suite_keeps(chat_kind=["telegram"])
def test_a_bindings_daily_cap_refuses_work_until_the_owner_raises_it(crew, model):
    crew.allow("ann", daily_tokens=1000)
    model.script = [Say("costly", Tokens(input=1500))]
    topic = crew.ask("ann", "one")
    crew.settle()
    crew.ask("ann", "two", topic)
    crew.settle()
    assert "token cap is spent" in crew.said(topic)[-1] and len(model.requests) == 1
    crew.press("olive", crew.dm, "Double the cap")
    crew.ask("ann", "three", topic)
    crew.settle()
    assert crew.said(topic)[-1] == "ok"


@pytest.mark.suite_keeps(chat_kind=["slack"])
def test_a_terminal_conversation_goes_on_in_the_dm_and_back(crew, model, cli):
    id = cli.json("chat", "the port is 8123", "--dir", crew.shop)["conversation"]
    crew.ask("olive", "/resume", crew.dm)
    crew.hear(crew.dm, f"{id} (cli) the port is 8123")
    crew.ask("olive", f"/resume {id}", crew.dm)
    crew.ask("olive", "the host is db1", crew.dm)
    crew.settle()
    assert f"longwatch chat --conversation {id}" in crew.said(crew.dm)[1]
    cli.json("chat", "recap", "--conversation", id)
    assert "8123" in model.requests[-1].text and "db1" in model.requests[-1].text


@pytest.mark.suite_keeps(chat_kind=["telegram"])
def test_a_held_pull_requests_card_allows_only_what_it_shows_and_only_its_own_question(crew):
    def hold(cause, ask):
        write(pulls.hold_up, goal.id, 1, pull_parts.Hold(Problem("needs_yes", cause), (ask,)))
        card = wait_until(lambda: [each for each in crew.scene.shown(crew.dm) if cause in each.text])[0]
        return card.buttons

    write = crew.store.write
    spec = GoalSpec(objective="ship", dir=str(crew.shop), machine="elsewhere", manual=True)
    goal = write(goals.add_goal, OWNER, spec)
    write(lambda tx: tx.update(goal, state=GoalState.DONE, outcome="verified", ended=tx.now))
    write(pulls.want, OWNER, goal.id, pull_parts.Pull())
    crew.ask("olive", f"/continue {goal.id} more", crew.dm)
    crew.hear(crew.dm, "is a manual goal")

    assert hold("it needs one file", "file:one") == ("Allow it",)
    assert not hold("it changes a workflow", "workflows:1")
    old = crew.card(crew.dm, "Allow it")
    hold("it needs another file", "file:another")
    assert "no longer in use" in crew.scene.press("olive", crew.dm, old.id, "Allow it")
    assert "Allowed" in crew.press("olive", crew.dm, "Allow it")
    assert crew.store.read(get, Goal, goal.id).pull.allowed == ("file:another",)
