"""What every host promises, on the real programs. They start slowly, so a test holds several promises."""

import asyncio
import os
import shlex
import subprocess
import threading
from pathlib import Path

import pytest

from longwatch.hosts.failures import Failure
from longwatch.hosts.protocol import Prompt, ToolResult, Usage
from longwatch.testing.hosts import HOSTS, MODEL_KEY
from longwatch.testing.model import Ask, Call, Cut, Fail, Hold, Say, Shell, Together, Tokens
from tests.support.heard import Heard
from tests.support.hosts import OTHER_CODEX_MODELS, PNG, failure_of
from tests.support.waiting import eventually

STUBBORN = "setsid sh -c 'trap \"\" TERM HUP; touch started; exec sleep 6001' >/dev/null 2>&1 &"

every_host = pytest.mark.parametrize("host_name", [*HOSTS, *OTHER_CODEX_MODELS])
hosts_with_a_sandbox = pytest.mark.parametrize("host_name", ["codex", "claude", *OTHER_CODEX_MODELS])


@every_host
@pytest.mark.suite_keeps(host_name=[*HOSTS, "codex/gpt-5.5", "codex/unknown"])
async def test_a_conversation_carries_text_tools_images_and_usage(rig, model):
    subprocess.run(["git", "init", "-q", rig.workspace], check=True)
    (rig.workspace / "AGENTS.md").write_text("Indent with three spaces.")
    host = await rig.start(instructions="Answer as a lighthouse keeper.")
    assert (rig.session.model, rig.session.history_lost) == (rig.setup.model, False)
    assert model.requests == []

    pause, heard = threading.Event(), Heard()
    model.script = [Say("Héllo, 世界.", Tokens(70, 30, 5), chunks=3, pause=pause)]
    turn = asyncio.create_task(host.run(Prompt("Hello"), heard))
    await eventually(lambda: heard.deltas, "text while the response is still open")
    pause.set()
    assert await turn == "".join(heard.deltas) == "Héllo, 世界."
    assert heard.used == Usage(70, 30, 5)
    assert "Answer as a lighthouse keeper." in model.requests[0].text
    assert "Indent with three spaces." in model.requests[0].text

    heard = Heard(ToolResult("kept"), ToolResult("no room", ok=False))
    steps = (
        Shell("cat <<'END' | tr -d '!'\n4!2 'é' $HOME\nEND"),
        Call("note", text="one"),
        Call("note", text="two"),
    )
    shell, kept, refused = await rig.results(host, *steps, heard=heard)
    assert ("42 'é' $HOME" in shell, "kept" in kept, "no room" in refused) == (True, True, True)
    assert heard.calls == [("note", {"text": "one"}), ("note", {"text": "two"})]
    assert any(each.kind == "command" and "tr -d" in each.detail for each in heard.activities)
    assert heard.used == (Usage(400, 0, 80) if rig.session.exact_usage else Usage(100, 0, 20))

    for text in ("/init", " /compact", "/cost", "!touch ran", "x" * 1_000_000):
        model.script = [Say("Just text.")]
        assert await host.run(Prompt(text), Heard()) == "Just text."
        assert model.requests[-1].prompt.endswith(text.strip())

    image = rig.workspace / "dot.png"
    image.write_bytes(PNG)
    await host.run(Prompt("What is this?", (image,)), Heard())
    assert model.requests[-1].images == 1


@every_host
@pytest.mark.suite_keeps(host_name=[*HOSTS, "codex/gpt-5.6-sol"])
async def test_history_outlives_failures_a_stop_and_a_change_of_model(rig, model):
    host = await rig.start(resume="0198c0de-0000-7000-8000-000000000000")
    first = rig.session
    assert first.history_lost
    await host.run(Prompt("The port is 8123."), Heard())

    for step, failure in [
        (Fail(401, message="Incorrect API key provided"), Failure.LOGIN),
        (Fail(404, "model", message="The model does not exist"), Failure.MODEL),
        (Fail(400), Failure.REJECTED),
    ]:
        model.script = lambda _, step=step: step
        assert (await failure_of(host.run(Prompt("Fail."), Heard()))).failure is failure

    model.script = [Shell(f"{STUBBORN} sleep 6002")]
    turn = asyncio.create_task(host.run(Prompt("Work."), Heard()))
    await eventually(lambda: (rig.workspace / "started").exists())
    assert rig.processes("sleep 6001")
    await asyncio.gather(host.close(), host.close())
    assert rig.processes() == []
    assert (await failure_of(turn)).failure is Failure.CLOSED
    assert (await failure_of(host.run(Prompt("Again."), Heard()))).failure is Failure.CLOSED

    host = await rig.start(resume=first.id, model=rig.setup.other_model)
    assert (rig.session.id, rig.session.history_lost) == (first.id, False)
    assert rig.session.model == rig.setup.other_model
    model.script, heard = [Call("note", text="back"), Say("8123")], Heard()
    assert await host.run(Prompt("Which port?"), heard) == "".join(heard.deltas) == "8123"
    assert "The port is 8123." in model.requests[-1].text
    assert model.requests[-1].model == "scripted-other"
    assert heard.calls == [("note", {"text": "back"})]
    assert heard.used.input == (200 if rig.session.exact_usage else 100)

    model.script, asked = [Hold()], len(model.requests)
    turn = asyncio.create_task(host.run(Prompt("Think."), Heard()))
    await model.arrival(asked + 1)
    assert host.alive
    rig.kill_program()
    assert (await failure_of(turn)).failure is Failure.CRASHED
    assert not host.alive


@every_host
async def test_commands_touch_only_what_was_granted_and_end_on_request(rig, model, home, tmp_path):
    os.environ |= {"LONGWATCH_LARK_APP_SECRET": "hidden-variable", "CHOSEN": "chosen-variable"}
    (Path.home() / ".ssh").mkdir()
    secrets = [home.secrets, Path.home() / ".ssh/id_ed25519", home.scratch("other") / "file"]
    for secret in secrets:
        secret.write_text("hidden-file")
    (rig.workspace / "link").symlink_to(home.secrets)
    (rig.workspace / "AGENTS.md").symlink_to(home.secrets)
    (tmp_path / "open").write_text("open-file")
    (granted := tmp_path / "granted").mkdir()
    host = await rig.start(env=("CHOSEN",), allow_write=(granted,))
    attachments = home.attachments("own")

    reads, variables, *_ = await rig.results(
        host,
        Shell(f"echo link ../open {shlex.join(map(str, secrets))} | xargs cat"),
        Shell("env; cat /proc/*/environ | tr '\\0' '\\n' | sort -u"),
        Shell(f'for to in . .. ../granted "$TMPDIR" {home.state}; do echo x > "$to/made"; done'),
        Shell(f"to={attachments}; touch $to/new; rmdir $to; mv $to $to.old; ln -sfT $PWD $to"),
    )
    assert not attachments.is_symlink() and not os.listdir(attachments)
    assert "open-file" in reads
    assert "chosen-variable" in variables
    assert "hidden-" not in model.requests[-1].text
    assert MODEL_KEY not in variables or rig.name.startswith("acp:")
    made = {path.parent for root in (tmp_path, home.state) for path in root.rglob("made")}
    assert made == {rig.workspace, granted}
    assert list(home.scratch("own").rglob("made"))

    await rig.results(host, Shell(f"{STUBBORN} until [ -e started ]; do sleep 0.01; done"))
    await host.end_commands()
    assert rig.processes("sleep 6001") == []
    shell, note = await rig.results(host, Shell("echo still-here"), Call("note", text="after"))
    assert ("still-here" in shell, "noted" in note) == (True, True)
    await host.close()
    assert {path.name for path in rig.workspace.iterdir()} == {"AGENTS.md", "link", "made", "started"}


@every_host
async def test_a_provider_that_the_host_cannot_confirm_is_refused_before_any_prompt(rig, model):
    error = await failure_of(rig.start(provider="nowhere"))
    assert error.failure is Failure.PROVIDER
    assert "nowhere" in error.message
    assert model.requests == []


@every_host
async def test_closing_during_the_start_leaves_no_process(rig):
    host = rig.create()
    starting = asyncio.create_task(host.start())
    await asyncio.sleep(0)
    await host.close()
    assert (await failure_of(starting)).failure is Failure.CLOSED
    assert rig.processes() == []


@hosts_with_a_sandbox
@pytest.mark.suite_keeps(host_name=[*HOSTS, "codex/gpt-6-astra", "codex/gpt-5.5"])
async def test_the_owner_corrects_approves_and_answers_within_one_turn(rig, model, tmp_path):
    host = await rig.start(interactive=True, write=False)
    assert not await host.steer("idle", "Nobody is working.")

    heard = Heard(True, False, "tabs")
    steps = [Shell(f"touch ../{name}", escalate=True) for name in ("approved", "denied")]
    *_, answer = await rig.results(
        host, *steps, Shell("touch made"), Ask("Which?", ("tabs", "spaces")), heard=heard
    )
    assert ["approved" in heard.approvals[0], "denied" in heard.approvals[1]] == [True, True]
    assert [(tmp_path / name).exists() for name in ("approved", "denied")] == [True, False]
    assert not (rig.workspace / "made").exists()
    assert heard.questions == [("Which?", ("tabs", "spaces"))]
    assert "tabs" in answer

    result = asyncio.get_running_loop().create_future()
    model.script, heard = [Call("note", text="wait"), Say("In blue.")], Heard(result)
    turn = asyncio.create_task(host.run(Prompt("Paint it."), heard))
    await eventually(lambda: heard.calls)
    assert await host.steer("colour", "Make it blue.")
    result.set_result(ToolResult("noted"))
    await turn
    assert heard.steers == ["colour"]
    assert model.requests[-1].text.count("Make it blue.") == 1

    pause, heard = threading.Event(), Heard()
    model.script = [Say("One coat.", chunks=2, pause=pause), Say("Two coats.")]
    turn = asyncio.create_task(host.run(Prompt("Varnish it."), heard))
    await eventually(lambda: heard.deltas)
    assert await host.steer("coats", "Use two coats.")
    pause.set()
    assert await turn == "Two coats."
    assert heard.steers == ["coats"]
    assert "".join(heard.deltas).endswith("\n\nTwo coats.")

    model.script, heard = [Shell("true")], Heard()
    turn = asyncio.create_task(host.run(Prompt("Dry it."), heard))
    await asyncio.sleep(0)
    assert all(await asyncio.gather(host.steer("early", "In the shade."), host.steer("too", "Slowly.")))
    await turn
    assert heard.steers == ["early", "too"]
    assert "In the shade." in model.requests[-1].text

    rig.kill_program()
    await eventually(lambda: not host.alive, "an idle host to notice its program's end")


@hosts_with_a_sandbox
async def test_a_guest_has_no_network_no_way_out_and_none_of_the_owners_files(rig, model, home, tmp_path):
    (tmp_path / "owners").write_text("hidden-file")
    (rig.workspace / "own").write_text("own-file")
    (attachment := home.attachments("own") / "sent").write_text("sent-file")
    host = await rig.start(guest=True, path="/usr/bin:/bin", allow_read=(attachment.parent,))

    heard, port = Heard(), model.url.rpartition(":")[2]
    reads, network, _ = await rig.results(
        host,
        Shell(f"cat own ../owners {attachment}"),
        Shell(f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{port}' && echo reached-$((1 + 1))"),
        Shell("touch ../escaped", escalate=True),
        heard=heard,
    )
    assert ("own-file" in reads, "sent-file" in reads, "hidden-file" in reads) == (True, True, False)
    assert "reached-2" not in network
    assert heard.approvals == []
    assert not (tmp_path / "escaped").exists()


@hosts_with_a_sandbox
@pytest.mark.suite_keeps(host_name=[*HOSTS, "codex/unknown"])
async def test_usage_is_heard_during_a_turn_and_limits_are_told_apart(rig, model):
    host = await rig.start()
    assert rig.session.exact_usage
    release, heard = threading.Event(), Heard()
    model.script = [Shell("true", Tokens(3000, 0, 1000)), Hold(release)]
    turn = asyncio.create_task(host.run(Prompt("Spend."), heard))
    await eventually(lambda: heard.used == Usage(3000, 0, 1000), "usage before the turn's end")
    release.set()
    await turn

    for step, failure in [(Fail(429), Failure.RATE_LIMIT), (Fail(400, "context"), Failure.CONTEXT)]:
        model.script = lambda _, step=step: step
        assert (await failure_of(host.run(Prompt("Fail."), Heard()))).failure is failure


@hosts_with_a_sandbox
@pytest.mark.suite_keeps(host_name=[*HOSTS, "codex/gpt-5.6-sol", "codex/gpt-5.5"])
async def test_a_result_can_end_the_turn_with_no_further_request_and_no_token_lost(rig, model):
    session = None
    for text, ok in [("Accepted.", True), ("Refused for good.", False)]:  # the second on a resumed history
        host = await rig.start(resume=session)
        session, asked, late = rig.session.id, len(model.requests), threading.Event()
        heard = Heard(ToolResult(text, ok, ends_turn=True), ToolResult("Kept beside it."))
        calls = [Say("Done."), Call("note", text="last"), Call("note", text="beside")]
        model.script = [Together(calls, Tokens(700, 30, 5), pause=late)]
        turn = asyncio.create_task(host.run(Prompt("Finish."), heard))
        await eventually(lambda heard=heard: heard.calls)
        late.set()
        assert await turn == "Done."
        assert (len(model.requests), len(heard.calls), heard.used) == (asked + 1, 2, Usage(700, 30, 5))
        await host.close()

    host = await rig.start(resume=session)
    assert await host.run(Prompt("One more thing."), Heard()) == "ok"
    told = model.requests[-1]
    assert [told.text.count(text) for text in ("Accepted.", "Refused for good.")] == [1, 1]
    assert told.text.count("Kept beside it.") >= 2
    assert sum(message.role == "tool" for message in told.messages) == 4  # or a provider would refuse it

    result = asyncio.get_running_loop().create_future()
    model.script, heard = [Call("note"), Shell("true"), Say("In blue.")], Heard(result)
    turn = asyncio.create_task(host.run(Prompt("Paint it."), heard))
    await eventually(lambda: heard.calls)
    assert await host.steer("colour", "Make it blue.")
    result.set_result(ToolResult("Accepted.", ends_turn=True))
    assert (await turn, heard.steers) == ("In blue.", ["colour"])


@pytest.mark.parametrize("host_name", ["acp:opencode"])
async def test_an_agent_that_must_end_its_own_turn_gets_a_last_word_and_no_more(rig, model):
    host, ending = await rig.start(), ToolResult("Accepted.", ends_turn=True)
    model.script, heard = [Call("note"), Say("Bye.")], Heard(ending)
    assert await host.run(Prompt("Finish."), heard) == "Bye."
    assert model.requests[-1].results == ["Accepted.\nEnd your turn now."]
    assert heard.used == Usage(100, 0, 20)

    model.script, heard = [Call("note"), Call("note"), Hold()], Heard(ending)
    await host.run(Prompt("Finish again."), heard)
    assert len(heard.calls) == 1


@pytest.mark.parametrize("host_name", ["codex", "claude"])
async def test_a_response_that_is_cut_off_is_charged_by_estimate(rig, model):
    for end in ("cut", "close", "kill"):
        host, heard = await rig.start(), Heard()
        broken = Cut() if end == "cut" else Say("I was about to", pause=threading.Event())
        model.script = [Call("note", usage=Tokens(500, 0, 50)), broken]
        turn = asyncio.create_task(host.run(Prompt("Go."), heard))
        await eventually(lambda heard=heard: heard.deltas)
        if end == "close":
            await host.close()
        elif end == "kill":
            rig.kill_program()
        await asyncio.gather(turn, return_exceptions=True)
        await host.close()

        # Claude Code has counted the input by then. Codex has nothing, so the last response stands in.
        assert heard.used.estimated == {"codex": 550, "claude": 4}[rig.name], end
        assert heard.used.input + heard.used.output - heard.used.estimated >= 550


@pytest.mark.parametrize("host_name", [*HOSTS, "codex/gpt-5.5"])
async def test_each_command_is_reported_with_its_end_and_so_is_one_that_was_refused(rig):
    heard, long = Heard(), "echo " + "word " * 1000 + "end"
    refused = {
        "codex": [Shell("rm -rf x"), Shell("true", escalate=True)],
        "claude": [Shell("true", escalate=True)],
    }
    refused = refused.get(rig.name, [])
    steps = [Shell("echo out; echo err >&2; exit 3"), *refused, Shell(long), Shell("seq 100000")]
    told = await rig.results(await rig.start(), *steps, heard=heard)
    ends = {outcome.id: outcome for outcome in heard.outcomes}
    commands = [(each.detail, ends[each.id]) for each in heard.activities if each.kind == "command"]
    assert [(end.state, end.exit_code) for _, end in commands] == [
        ("failed", 3),
        *[("rejected", None)] * len(refused),
        ("ok", 0),
        ("ok", 0),
    ]
    assert all(
        step.command in given and end.output for step, (given, end) in zip(steps, commands, strict=True)
    )
    assert sorted(commands[0][1].output.split()) == ["err", "out"]
    # OpenCode stops reading as a command exits, so its own model may not get the end either.
    last = told[-1].split()[-1] if rig.name == "acp:opencode" else "100000"
    assert (commands[-2][0], commands[-1][1].output.split()[-1]) == (long, last)
