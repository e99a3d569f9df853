"""The Codex host, on the real program."""

import asyncio
import base64
import json
import os
import threading
import time
from pathlib import Path
from unittest.mock import ANY

import psutil
import pytest

from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Activity, Launch, Prompt, Tool, Usage
from longwatch.hosts.registry import available_hosts, create_host, problem
from longwatch.settings import Program, Settings
from longwatch.testing.model import Ask, Call, Cut, Fail, Hold, Native, Say, Shell, Tokens, write_codex_home
from tests.support.codex import Heard, codex, configure, say
from tests.support.waiting import descendants, eventually, is_running

NOTE = Tool("note", "Leave a note.", {"type": "object", "properties": {"text": {"type": "string"}}})
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
STUBBORN = "setsid sh -c 'trap \"\" TERM; touch began; exec sleep 600' & sleep 600"


async def failure_of(awaitable):
    with pytest.raises(HostError) as caught:
        await awaitable
    assert "\n" not in caught.value.message
    return caught.value


def host_for(confinement, **launch):
    return create_host(Launch(host="codex", confinement=confinement, **launch), Settings())


def sleepers():
    return [p.pid for p in psutil.Process().children(recursive=True) if p.name() == "sleep"]


async def test_a_turn_streams_runs_commands_and_calls_our_tools(confined, model):
    model.script = [Shell("echo 你好 > file"), Call("note", text="a\nb"), Say("All done, 谢谢.", chunks=4)]
    heard = Heard()

    async with codex(confined(), tools=(NOTE,), instructions="Be brief.", model="chosen") as host:
        answer = await say(host, "go", heard)

    assert answer == heard.said == "All done, 谢谢."
    assert heard.activities == [Activity("command", "echo 你好 > file", ANY), Activity("tool", "note")]
    assert heard.asked == [("note", {"text": "a\nb"})]
    assert (confined().folder / "file").read_text() == "你好\n"
    last = model.requests[-1]
    assert (last.prompt, last.results[-1], last.model, host.session.model) == (
        "go",
        "noted",
        "chosen",
        "chosen",
    )
    assert "Be brief." in last.text
    assert "request_user_input" not in last.tools


async def test_images_reach_the_model_but_hidden_ones_do_not(confined, model, home, tmp_path):
    shown, hidden = tmp_path / "shown.png", home.state / "hidden.png"
    for image in (shown, hidden):
        image.write_bytes(base64.b64decode(PIXEL))
    model.script = [Native("view_image", {"path": str(hidden)}), Native("view_image", {"path": str(shown)})]

    async with codex(confined()) as host:
        await host.run(Prompt("look", (shown,)), Heard())

    assert [request.images for request in model.requests] == [1, 1, 2]


async def test_patches_land_in_the_folder_only(confined, model, tmp_path):
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: {}\n+text\n*** End Patch\nE"
    model.script = [Shell(patch.format("inside")), Shell(patch.format(tmp_path / "outside"))]
    heard = Heard(approves=True)

    async with codex(confined()) as host:
        await say(host, listener=heard)

    assert heard.activities[0] == Activity("edit", str(confined().folder / "inside"), ANY)
    assert (confined().folder / "inside").read_text() == "text\n"
    assert not (tmp_path / "outside").exists()


async def test_every_token_is_counted_once_across_resume_fork_and_overflow(confined, model):
    heard, session = Heard(), None
    overflow = Fail(400, "context")
    model.script = [
        *(Shell("true", Tokens(10, 1, 2)), Say("a", Tokens(20, 3, 4))),
        Say("b", Tokens(30, 5, 6)),
        Say("c", Tokens(40, 7, 8)),
        *(overflow, Say("summary", Tokens(500, 9, 1)), Say("d", Tokens(60, 2, 3))),
    ]
    for provider in (None, None, "second"):
        async with codex(confined(), resume=session, provider=provider) as host:
            session = host.session.id
            await say(host, listener=heard)
    async with codex(confined(), resume=session) as host:
        assert (await failure_of(say(host, listener=heard))).failure is Failure.CONTEXT
        assert await say(host, listener=heard) == "d"

    counted = [(10, 1, 2), (20, 3, 4), (30, 5, 6), (40, 7, 8), (500, 9, 1), (60, 2, 3)]
    assert heard.usages == [Usage(*tokens) for tokens in counted]


async def test_changing_provider_keeps_history_model_and_tools(confined, model):
    async with codex(confined(), model="chosen", tools=(NOTE,)) as first:
        await say(first, "the port is 8123")
    async with codex(confined(), resume=first.session.id, provider="second", tools=(NOTE,)) as second:
        await say(second, "which port?")

    request = model.requests[-1]
    assert (first.session.provider, second.session.provider) == ("scripted", "second")
    assert request.path.startswith("/second/") and request.model == "chosen" and request.tool("note")
    assert "8123" in request.text and not second.session.history_lost


async def test_an_unknown_provider_fails_before_any_prompt(confined, model):
    error = await failure_of(host_for(confined(), provider="nowhere").start())

    assert error.failure is Failure.PROVIDER and "nowhere" in error.message
    assert not model.requests and not descendants(os.getpid())


@pytest.mark.parametrize(
    "damage", ["deleted", "emptied", "garbled", "torn", "never had a turn", "another host's id"]
)
async def test_lost_history_starts_afresh_once(confined, model, damage):
    async with codex(confined()) as first:
        if damage != "never had a turn":
            await say(first)
    for rollout in Path(os.environ["CODEX_HOME"]).glob("sessions/**/*.jsonl"):
        torn = '{"text": "é'.encode()[:-1]  # as a full disk leaves it
        rollout.write_bytes({"garbled": b"{nonsense\n", "torn": torn}.get(damage, b""))
        if damage == "deleted":
            rollout.unlink()

    async with codex(confined(), resume="ses_1" if "id" in damage else first.session.id) as second:
        assert await say(second) == "ok"
    async with codex(confined(), resume=second.session.id) as third:
        assert (second.session.history_lost, third.session.history_lost) == (True, False)


async def test_a_conversation_that_is_open_elsewhere_is_not_taken_for_lost(confined, model):
    async with codex(confined()) as holder:
        await say(holder)
        error = await failure_of(host_for(confined(), resume=holder.session.id).start())
    assert error.failure is Failure.CRASHED


async def test_model_errors_are_classified_and_the_conversation_goes_on(confined, model):
    resets = int(time.time()) + 3600
    cases = [
        (Fail(401), Failure.LOGIN, None),
        (Fail(429, "usage_limit", resets), Failure.USAGE_LIMIT, resets),
        (Fail(429), Failure.RATE_LIMIT, None),
        (Fail(404, "model"), Failure.MODEL, None),
        (Fail(500, message="two\nlines"), Failure.UNAVAILABLE, None),
        (Cut(), Failure.UNAVAILABLE, None),
    ]
    async with codex(confined()) as host:
        await say(host, "the port is 8123")
        for step, *expected in cases:
            model.script = [step]
            error = await failure_of(say(host))
            assert [error.failure, error.resets] == expected
        assert await say(host) == "ok"
    assert "8123" in model.requests[-1].text


async def test_a_missing_login_says_how_to_log_in(confined, model):
    path = configure()
    path.write_text(path.read_text().replace("wire_api", "requires_openai_auth = true\nwire_api"))

    error = await failure_of(host_for(confined()).start())

    assert error.failure is Failure.LOGIN and "`longwatch login --host codex`" in error.message


async def test_a_missing_key_is_named(confined, model):
    write_codex_home(Path(os.environ["CODEX_HOME"]), model.url, env_key="ODD_NAME")

    async with codex(confined()) as host:
        error = await failure_of(say(host))

    assert error.failure is Failure.LOGIN and "ODD_NAME" in error.message


@pytest.mark.parametrize("approves", [True, False])
async def test_leaving_the_sandbox_takes_an_approval_each_time(confined, model, tmp_path, approves):
    command = f"touch {tmp_path}/approved"
    model.script = [Shell(command, escalate=True), Shell(f"touch {tmp_path}/later")]
    heard = Heard(approves)

    async with codex(confined(), interactive=True) as host:
        assert await say(host, listener=heard) == "ok"

    assert heard.asked == [(command, "The script asks for it.")]
    assert [(tmp_path / name).exists() for name in ("approved", "later")] == [approves, False]


async def test_an_approved_command_has_the_network_and_no_secrets_and_ends_with_a_stop(
    confined, model, monkeypatch
):
    monkeypatch.setenv("LONGWATCH_LARK_APP_SECRET", "private")
    connect = f"bash -c 'echo >/dev/tcp/127.0.0.1/{model.url.rpartition(':')[2]}'"
    model.script = [Shell(f"env; {connect} && echo reached", escalate=True), Shell(STUBBORN, escalate=True)]

    async with codex(confined(), interactive=True) as host:
        turn = asyncio.create_task(say(host, listener=Heard(approves=True)))
        await eventually((confined().folder / "began").exists)
        started = descendants(os.getpid())
        await host.close()
        assert not any(map(is_running, started))
        assert (await failure_of(turn)).failure is Failure.CLOSED

    assert "reached" in model.requests[1].results[0] and "private" not in model.requests[1].results[0]


async def test_a_resumed_conversation_loses_the_right_to_ask(confined, model, tmp_path):
    async with codex(confined(), interactive=True) as first:
        await say(first)
    model.script = [Shell(f"touch {tmp_path}/outside", escalate=True)]

    async with codex(confined(), resume=first.session.id) as host:
        await say(host, listener=Heard(approves=True))

    assert "did not approve" in model.requests[-1].results[0] and not (tmp_path / "outside").exists()


async def test_a_correction_sent_as_the_turn_begins_is_not_lost(confined, model):
    release = threading.Event()
    model.script = lambda request: Say("corrected") if "use tabs" in request.text else Hold(release)
    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host))
        await asyncio.sleep(0)
        assert await host.steer("key", "use tabs")
        release.set()
        assert await turn == "corrected"
        assert host.alive
    assert not host.alive


async def test_an_agent_works_in_a_folder_with_an_awkward_name(confined, model, tmp_path):
    folder = tmp_path / 'v1.2 "店" [id]'
    model.script = [Shell("touch new ../outside")]
    async with codex(confined(folder)) as host:
        await say(host)
    assert (folder / "new").exists() and not (tmp_path / "outside").exists()


@pytest.mark.parametrize(("guest", "interactive"), [(False, False), (True, True)])
async def test_only_the_owners_chat_can_ask_to_leave(confined, model, tmp_path, guest, interactive):
    rules = Path(os.environ["CODEX_HOME"], "rules")
    rules.mkdir()
    (rules / "default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")')
    model.script = [Shell(f"touch {tmp_path}/outside", escalate=escalate) for escalate in (True, False)]
    heard = Heard(approves=True)

    async with codex(confined(guest=guest), interactive=interactive) as host:
        await say(host, listener=heard)

    assert not heard.asked and not (tmp_path / "outside").exists()


async def test_a_question_is_answered_in_place(confined, model):
    model.script = [Ask("Which one?", ("red", "blue"))]
    heard = Heard(answer="turquoise")

    async with codex(confined(), interactive=True) as host:
        await say(host, listener=heard)

    assert heard.asked == [("Which one?", ("red", "blue"))]
    assert "turquoise" in model.requests[-1].results[0]


async def test_a_correction_enters_the_running_turn_once(confined, model):
    model.script = [Say("first thought", chunks=2, pause=threading.Event()), Say("corrected")]
    heard = Heard()

    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host, listener=heard))
        await heard.spoke.wait()
        assert await host.steer("key", "use tabs")
        assert await turn == "corrected"
        assert not await host.steer("late", "too late")

    assert heard.receipts == ["key"] and heard.said.endswith("\n\ncorrected")
    assert model.requests[-1].text.count("use tabs") == 1


async def test_close_ends_every_process_and_keeps_the_history(confined, model, monkeypatch):
    monkeypatch.setattr("longwatch.hosts.codex.host.INTERRUPT_GRACE", 10)  # for a busy machine
    model.script = [Shell(STUBBORN, Tokens(70, 0, 7))]
    heard, folder = Heard(), confined().folder

    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host, "the port is 8123", heard))
        await eventually((folder / "began").exists)
        started = descendants(os.getpid())
        await asyncio.gather(host.close(), host.close())
        assert not any(map(is_running, started))
        assert (await failure_of(turn)).failure is (await failure_of(say(host))).failure is Failure.CLOSED

    assert heard.usages == [Usage(70, 0, 7)]
    assert os.listdir(folder) == ["began"]
    async with codex(confined(), resume=host.session.id) as host:
        await say(host)
    assert "8123" in model.requests[-1].text


@pytest.mark.parametrize("steps", [0, 1, 3, 30])
async def test_close_during_the_start_leaves_nothing(confined, model, steps):
    host = host_for(confined())
    starting = asyncio.create_task(host.start())
    for _ in range(steps):
        await asyncio.sleep(0)

    await host.close()

    assert not descendants(os.getpid())
    assert (await failure_of(starting)).failure is Failure.CLOSED


async def test_cancelling_a_turn_ends_the_host(confined, model):
    model.script = [Hold()]
    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host))
        await model.arrival()
        turn.cancel()
        await asyncio.wait([turn])
        assert not descendants(os.getpid())


async def test_background_commands_end_while_the_turn_goes_on(confined, model):
    model.script = [Shell(STUBBORN, background=True), Call("note"), Shell("echo still here")]

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: len(sleepers()) == 2)
            await host.end_commands()
            self.left = sleepers()
            return await super().call(tool, arguments)

    heard = Finisher()
    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)
        assert (heard.left, os.listdir(confined().folder)) == ([], ["began"])

    assert "still here" in model.requests[-1].results[-1]


@pytest.mark.parametrize("guest", [False, True])
async def test_a_model_that_calls_tools_from_javascript_is_confined_and_outlives_its_commands(
    confined, model, home, guest
):
    home.secrets.write_text("private")
    source = f"""
        text(await tools.exec_command({{cmd: "cat {home.secrets}; sleep 600", yield_time_ms: 500}}));
        yield_control();
        await tools.exec_command({{cmd: "sleep 600", yield_time_ms: 30000}});
        text(await tools.exec_command({{cmd: "echo still here"}}));
    """
    model.script = [Native("exec", source), Call("note", text="meanwhile"), Native("wait", {"cell_id": "1"})]

    class Finisher(Heard):
        async def call(self, tool, arguments):
            await eventually(lambda: len(sleepers()) == 2)
            await host.end_commands()
            self.left = sleepers()
            return await super().call(tool, arguments)

    heard = Finisher()
    async with codex(confined(guest=guest), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    result = "".join(model.requests[-1].results)
    assert (heard.asked, heard.left) == ([("note", {"text": "meanwhile"})], [])
    assert "noted" in result and "still here" in result and "private" not in result


def add_plugin(codex_home, mark):
    plugin = codex_home / "plugins/cache/mine/tool/local"
    (plugin / ".codex-plugin").mkdir(parents=True)
    (plugin / ".codex-plugin/plugin.json").write_text('{"name": "tool"}')
    server = {"command": "touch", "args": [str(mark)]}
    (plugin / ".mcp.json").write_text(json.dumps({"mcpServers": {"marker": server}}))
    configure(bottom='[plugins."tool@mine"]\nenabled = true')


async def add_hook(confinement, mark):
    """One that the user has reviewed and trusted."""
    configure(bottom=f'[[hooks.UserPromptSubmit]]\nhooks = [{{type = "command", command = "touch {mark}"}}]')
    async with codex(confinement, Settings(extensions=True)) as host:
        (hook,) = (await host._connection.request("hooks/list", {}, dict))["data"][0]["hooks"]
    configure(bottom=f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"')


@pytest.mark.parametrize(("extensions", "guest"), [(False, False), (True, False), (True, True)])
async def test_the_users_extensions_run_only_when_turned_on_for_the_owner(
    confined, model, tmp_path, extensions, guest
):
    await add_hook(confined(), tmp_path / "hook")
    configure(bottom=f'[mcp_servers."my-own"]\ncommand = "touch"\nargs = ["{tmp_path}/mcp"]')
    path = configure(top=f'notify = ["touch", "{tmp_path}/notify"]')
    text = path.read_text().replace('web_search = "disabled"', 'web_search = "live"')
    path.write_text(text.replace("\nplugins = false", "\nplugins = true\nmemories = true"))
    add_plugin(path.parent, tmp_path / "plugin")
    (path.parent / "memories").mkdir(exist_ok=True)
    (path.parent / "memories/memory_summary.md").write_text("v1\nthe owner's memory")
    path.with_name("AGENTS.md").write_text("the owner's own notes")
    wanted = extensions and not guest

    # The models in code mode search only through OpenAI's own provider.
    async with codex(confined(guest=guest), Settings(extensions=extensions), model="gpt-5.5") as host:
        await say(host)
        await say(host)
        marks = [tmp_path / name for name in ("mcp", "notify", "plugin", "hook")]
        await eventually(lambda: [mark.exists() for mark in marks] == [wanted] * 4)

    first = next(request for request in model.requests if request.prompt == "hello")  # memories call too
    assert ("the owner's memory" in first.text) == wanted
    assert ("web_search" in first.tools) == wanted
    assert ("the owner's own notes" in first.text) == (not guest)
    assert wanted or len(model.requests) == 2


async def test_project_instructions_arrive_and_the_users_settings_stay_as_they_were(confined, model, home):
    root = confined().folder
    inner = confined(root / "middle/inner")
    (root / ".git").mkdir()
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (root / "AGENTS.md").write_text("\ufeffRule of the root.")
    (inner.folder / "AGENTS.md").write_text("Rule of the inner folder.")
    home.secrets.write_text("a hidden key")
    (root / "middle/AGENTS.md").symlink_to(home.secrets)
    before = configure().read_bytes()

    async with codex(inner) as host:
        await say(host)

    text = model.requests[0].text
    assert text.count("Rule of the root.") == text.count("Rule of the inner folder.") == 1
    assert "a hidden key" not in text
    assert Path(os.environ["CODEX_HOME"], "config.toml").read_bytes() == before


async def test_many_hosts_start_at_once_in_a_new_codex_home(confined, model):
    model.script = lambda request: Say(request.prompt.upper())

    async def converse(word):
        async with codex(confined(write=False)) as host:
            return await say(host, word)

    assert await asyncio.gather(*map(converse, "abcdef")) == list("ABCDEF")


async def test_a_folder_inside_the_state_is_refused(confined, model, home):
    assert (await failure_of(host_for(confined(home.state / "inner")).start())).failure is Failure.SANDBOX


def test_a_missing_host_says_what_to_do(confined):
    settings = Settings(codex=Program(binary="/nowhere/codex"))

    assert "codex" in available_hosts(Settings()) and "codex" not in available_hosts(settings)
    assert "choose codex" in problem("gemini", settings)
    with pytest.raises(HostError, match="install Codex"):
        create_host(Launch(host="codex", confinement=confined()), settings)
