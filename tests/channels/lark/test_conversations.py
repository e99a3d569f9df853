"""Talking to real Codex from Lark: queue, steer, progress, files, cards and what a guest can reach."""

import threading

from longwatch.channels.shared import progress
from longwatch.channels.shared.progress import Pace
from longwatch.core.base.actors import OWNER, SERVICE
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate, Goal, GoalSpec
from longwatch.core.base.values import Budget, Problem, Spent
from longwatch.core.goals import gates, goals, returns
from longwatch.testing.model import Ask, Call, Hold, Say, Shell, Tokens
from tests.support.repositories import git
from tests.support.waiting import wait_until

PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d49444154789c63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


def test_messages_queue_in_order_and_each_topic_keeps_its_own_history(team, model):
    go = threading.Event()
    model.script = lambda request: (
        Hold(go, Say("did one")) if request.prompt == "one" else Say(f"did {request.prompt}")
    )
    root = team.topic("one")
    model.wait()
    waiting = [team.say(root, "bob", "two"), team.say(root, "ann", "three")]
    team.lark.wait_for_message(team.topic("bananas", "bob"), "did bananas")
    team.lark.wait_for(lambda: sum("Queued" in text for text in team.said(root)) == 2)
    go.set()
    team.settle()
    assert [text for text in team.said(root) if text.startswith("did")] == ["did one", "did two", "did three"]
    assert "did one" in model.requests[-1].text and "bananas" not in model.requests[-1].text
    team.lark.wait_for(lambda: all(len(message.reactions) == 1 for message in (root, *waiting)))
    team.say(root, "ann", "/new")
    team.say(root, "ann", "four")
    team.settle()
    assert "did one" not in model.requests[-1].text
    assert {message.thread for message in team.lark.bot_messages(team.group)} <= {
        message.thread for push in team.lark.pushes if (message := push.message)
    }


def test_a_correction_enters_the_running_turn_for_its_requester_only(team, model):
    go = threading.Event()
    model.script = [Hold(go, Shell("true")), Say("first done"), Say("second done")]
    root = team.topic("paint it")
    model.wait()
    team.say(root, "bob", "/steer make it green")
    team.lark.wait_for_message(root, "could not join")
    team.say(root, "ann", "/steer make it red")
    team.say(root, "ann", "and glossy")
    card = team.card_with("Steer the running turn")
    assert "Only the turn's requester" in team.press(card, "bob", "Steer the running turn")
    assert "Offered" in team.press(card, "ann", "Steer the running turn")
    team.lark.wait_for(lambda: len(team.lark.calls("react")) == 4)
    go.set()
    team.settle()
    steered = model.requests[1].text
    assert (steered.count("make it red"), steered.count("and glossy"), steered.count("green")) == (1, 1, 0)
    assert team.said(root).count("Passed to the running turn.") == 2
    assert (len(model.requests), team.said(root)[-1]) == (3, "second done")


def test_a_correction_joins_a_turn_only_once_it_is_verified_and_only_whole(team, model):
    go = threading.Event()
    model.script = [Hold(go, Shell("true")), Say("first done"), Say("second done")]
    root = team.topic("paint it")
    model.wait()
    team.replay(team.say(root, "bob", "/steer make it green", push=False), parent_id="om_other")
    team.replay(team.say(root, "ann", "/steer make it blue", push=False), parent_id="om_other")
    image = {"tag": "img", "image_key": team.lark.add_file("", PNG, image=True)}
    team.say(root, "ann", {"content": [[{"tag": "text", "text": "like this"}, image]]}, type="post")
    team.press(team.card_with("Steer the running turn"), "ann", "Steer the running turn")
    wait_until(lambda: not any(turn.joins for turn in team.turns()))
    go.set()
    team.settle()
    assert [(request.prompt[:9], request.images) for request in model.requests] == [
        ("paint it", 0),
        ("paint it", 0),
        ("like this", 1),
    ]
    assert not any(
        f"make it {colour}" in each.text for each in model.requests for colour in ("green", "blue")
    )
    assert [item.text.split()[0] for item in team.attention()] == ["answer", "answer"]


def test_progress_is_one_card_that_hides_commands_stops_its_own_turn_and_folds(idle_team, model, monkeypatch):
    team = idle_team
    monkeypatch.setattr(progress, "PACE", Pace(quiet=0, brisk=0.25))
    team.start()
    model.script = [Shell("echo s3cret"), Say("half and the rest", chunks=2, pause=threading.Event()), Hold()]
    root = team.topic("work")
    card = team.card_with("Stop")
    team.lark.wait_for(lambda: "Provisional" in card.text and "steps: 1" in card.text)
    stop = card.buttons["Stop"]
    for person in ("bob", "eve", None):
        assert "Only the turn's requester" in team.press(card, person, stop)
    assert team.press(card, "ann", stop) == "Stopping…"
    team.lark.wait_for(lambda: card.text.startswith("Ended after") and "Stopped." in team.said(root))
    assert not card.buttons and "s3cret" not in "".join(card.versions) and len(team.said(root)) == 2

    team.say(root, "ann", "again")
    model.wait(3)
    assert "Already finished" in team.press(card, "ann", stop)
    assert team.turns()[-1].stop is None


def test_progress_goes_on_in_a_new_card_at_the_edit_limit(idle_team, model, monkeypatch):
    monkeypatch.setattr(progress, "PACE", Pace(quiet=0, brisk=0.25, slow=0.25))
    idle_team.start()
    idle_team.lark.fail("patch", 230072)
    model.script = [Hold()]
    root = idle_team.topic("work")
    idle_team.lark.wait_for(lambda: any(card.versions for card in idle_team.lark.bot_messages(root)[1:]))
    assert len(idle_team.said(root)) == 2


def test_files_quotes_and_forwards_reach_the_agent_and_its_files_come_back(team, model):
    lark = team.lark
    team.bind(team.dm, allow=[])
    lark.fail("react", 231002, times=1)
    files = [
        {"file_key": lark.add_file("data.csv", b"a,b\n1,41\n"), "file_name": "../data.csv"},
        {"file_key": "file_lost", "file_name": "lost.pdf"},
    ]
    nodes = [
        {"tag": "text", "text": "sum column B"},
        {"tag": "img", "image_key": lark.add_file("", PNG, image=True)},
    ]

    def script(request):
        path = next((line[2:] for line in request.prompt.splitlines() if line.endswith("/data.csv")), None)
        steps = (
            [Shell(f"cat {path}"), Call("send_file", path=path), Say("It is 41.")] if path else [Say("seen")]
        )
        return steps[len(request.results)]

    model.script = script
    post = team.say(team.dm, "olive", {"content": [nodes], "files": files}, type="post")
    team.settle()
    assert model.requests[0].images == 1 and "1,41" in model.requests[1].results[0]
    accepted, answer, file = lark.bot_messages(post)
    assert accepted.text == "Got it." and "It is 41." in answer.text and "did not get lost.pdf" in answer.text
    assert file.type == "file" and list(lark.files.values())[-1].data == b"a,b\n1,41\n"

    said = lark.say(lark.add_group("Other"), "eve", "/stop", push=False)
    team.say(team.dm, "olive", {}, forwarded=[said])
    team.say(lark.say(team.dm, "olive", "the port is 8123", push=False), "olive", "which port?", quote=True)
    team.settle()
    assert "> Speaker 1: /stop" in model.requests[-2].prompt
    assert model.requests[-1].prompt == "In reply to:\n> the port is 8123\n\nwhich port?"


def test_a_group_sees_committed_files_only_and_writes_only_on_its_own_branch(team, model):
    (team.shop / ".env").write_text("uncommitted-secret")
    look = Shell(f"cat README.md .env {team.shop}/.env {team.home.secrets}; echo new > made.txt; ls")
    model.script = lambda request: Say(request.results[0]) if request.results else look
    root = team.topic("look", "olive")
    team.settle()
    seen = model.requests[-1].results[0]
    assert "The shop." in seen and "Read-only file system" in seen
    assert "uncommitted-secret" not in seen and team.app.secret not in seen

    team.bind(team.group, write=True)
    team.say(root, "ann", "write")
    branch = team.lark.wait_for_message(root, "The changes are on branch").text.rpartition(" ")[2].rstrip(".")
    assert git(team.shop, "show", f"{branch}:made.txt") == "new"
    assert not (team.shop / "made.txt").exists()


def test_only_the_owner_approves_a_command_and_only_once(team, model, tmp_path):
    team.bind(team.dm, allow=["ann"])
    proof = tmp_path / "outside"
    model.script = [
        Shell(f"echo ran >> {proof}", escalate=True),
        Ask("Which colour?", ("red", "blue")),
        Say("done"),
    ]
    team.say(team.dm, "olive", "do it")
    card = team.card_with("Approve")
    approve = card.buttons["Approve"]
    assert f"echo ran >> {proof}" in card.text
    for person in ("ann", "eve", None):
        assert team.press(card, person, approve) == "Only the owner can do that."
    assert "no longer in use" in team.press(card, "olive", approve | {"reply": "o99"})
    assert "Approve" in card.buttons and not proof.exists()
    assert team.press(card, "olive", approve) == "Approved, once."
    assert "already" in team.press(card, "olive", approve) and not card.buttons
    team.press(team.card_with("blue"), "olive", "blue")
    team.lark.wait_for_message(team.dm, "done")
    assert proof.read_text() == "ran\n" and "blue" in model.requests[-1].results[-1]


def test_a_command_that_a_card_cannot_show_exactly_cannot_be_approved_from_it(team, model):
    team.bind(team.dm)
    model.script = [Shell(command, escalate=True) for command in ("echo \u202eko", "echo " + "x" * 7000)]
    team.say(team.dm, "olive", "do it")
    for _ in range(2):
        card = team.card_with("Deny")
        assert list(card.buttons) == ["Deny"] and "\u202e" not in card.text
        assert "no longer in use" in team.press(card, "olive", card.buttons["Deny"] | {"do": "allow"})
        assert team.press(card, "olive", "Deny") == "Denied."


def test_the_owner_answers_gates_and_moves_goals_on_from_the_dm(team):
    write, lark = team.store.write, team.lark
    spec = GoalSpec(
        objective="ship", dir=str(team.shop), machine=team.home.machine, manual=True, budget=Budget(turns=1)
    )
    goal = write(goals.add_goal, OWNER, spec)
    asked = [
        write(gates.open_gate, SERVICE, goal.id, f"Question {n}?", options=[f"yes {n}"]) for n in range(3)
    ]
    cards = [team.card_with(f"yes {n}") for n in range(3)]
    team.say(team.topic(""), "olive", f"/answer {asked[0].id} in the group")
    assert team.press(cards[0], "ann", "yes 0") == "Only the owner can do that."
    team.press(cards[0], "olive", "yes 0")
    team.say(cards[1], "olive", "neither, use port 9", quote=True)
    team.say(team.dm, "olive", "/status")
    team.say(team.dm, "olive", f"/answer {asked[2].id} later")
    assert [team.store.read(get, Gate, gate.id).answer for gate in asked] == [
        "yes 0",
        "neither, use port 9",
        "later",
    ]
    lark.wait_for_message(team.dm, f"Needs you (1)\n{asked[2].id}: Question 2?")

    write(goals.halt_goal, goal, Problem("broken", "the host is missing"))
    team.press(team.card_with("Resume"), "olive", "Resume")
    write(lambda tx: returns.halt(tx, tx.update(goal, spent=Spent(turns=1)), "budget", goal.id, "spent"))
    team.press(team.card_with("Raise the budget"), "olive", "Raise the budget")
    goal = team.store.read(get, Goal, goal.id)
    assert (goal.state, goal.budget.turns, team.attention(), team.turns()) == ("active", 2, [], [])


def test_a_bindings_daily_cap_refuses_work_until_the_owner_raises_it(team, model):
    team.bind(team.group, daily_tokens=1000)
    model.script = [Say("costly", Tokens(input=1500))]
    root = team.topic("one")
    team.settle()
    team.say(root, "ann", "two")
    team.settle()
    assert "token cap is spent" in team.said(root)[-1] and len(model.requests) == 1
    team.press(team.card_with("Double the cap"), "olive", "Double the cap")
    team.say(root, "ann", "three")
    team.settle()
    assert team.said(root)[-1] == "ok"


def test_a_terminal_conversation_goes_on_in_the_dm_and_back(team, model, cli):
    id = cli.json("chat", "the port is 8123", "--dir", team.shop)["conversation"]
    team.say(team.topic(""), "olive", f"/resume {id}")
    team.lark.wait_for_message(team.group, "only in the owner's DM")
    team.say(team.dm, "olive", "/resume")
    team.lark.wait_for_message(team.dm, f"{id} (cli) the port is 8123")
    team.say(team.dm, "olive", f"/resume {id}")
    team.say(team.dm, "olive", "the host is db1")
    team.settle()
    assert f"longwatch chat --conversation {id}" in team.said(team.dm)[1]
    cli.json("chat", "recap", "--conversation", id)
    assert "8123" in model.requests[-1].text and "db1" in model.requests[-1].text


def test_a_correction_with_nothing_to_correct_runs_by_itself_and_says_so(team, model):
    go = threading.Event()
    model.script = [Hold(go, Say("painted"))]
    root = team.topic("/steer make it red")
    team.lark.wait_for_message(root, "could not join a running turn")
    go.set()
    team.lark.wait_for_message(root, "painted")
    assert model.requests[0].prompt == "make it red"


def test_a_typed_number_is_the_answer_since_no_card_numbers_its_options(team):
    spec = GoalSpec(objective="ship", dir=str(team.shop), machine=team.home.machine, manual=True)
    goal = team.store.write(goals.add_goal, OWNER, spec)
    gate = team.store.write(gates.open_gate, SERVICE, goal.id, "Which colour?", options=["red", "teal"])
    team.card_with("teal")

    team.say(team.dm, "olive", f"/answer {gate.id} 2")

    team.lark.wait_for_message(team.dm, f"Answered {gate.id}: 2")
    assert team.store.read(get, Gate, gate.id).answer == "2"
