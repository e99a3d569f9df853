"""The Codex host, on the real program."""

import asyncio
import os
import threading
from pathlib import Path
from unittest.mock import ANY

import pytest

from longwatch.hosts.failures import Failure, HostError
from longwatch.hosts.protocol import Activity, Launch, Prompt
from longwatch.hosts.registry import available_hosts, create_host, problem
from longwatch.settings import Program, Settings
from longwatch.testing.model import Ask, Call, Hold, Native, Say, Shell, write_codex_home
from tests.support.codex import codex, configure, host_for, say
from tests.support.heard import Heard
from tests.support.hosts import NOTE, PNG, failure_of
from tests.support.waiting import descendants, eventually


async def test_a_turn_streams_runs_commands_and_calls_our_tools(confined, model):
    model.script = [Shell("echo 你好 > file"), Call("note", text="a\nb"), Say("All done, 谢谢.", chunks=4)]
    heard = Heard()

    async with codex(confined(), tools=(NOTE,), instructions="Be brief.", model="chosen") as host:
        answer = await say(host, "go", heard)

    assert answer == heard.said == "All done, 谢谢."
    assert heard.activities == [Activity("command", "echo 你好 > file", ANY), Activity("tool", "note")]
    assert heard.calls == [("note", {"text": "a\nb"})]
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
        image.write_bytes(PNG)
    model.script = [Native("view_image", {"path": str(hidden)}), Native("view_image", {"path": str(shown)})]

    async with codex(confined()) as host:
        await host.run(Prompt("look", (shown,)), Heard())

    assert [request.images for request in model.requests] == [1, 1, 2]


async def test_patches_land_in_the_folder_only(confined, model, tmp_path):
    patch = "apply_patch <<'E'\n*** Begin Patch\n*** Add File: {}\n+text\n*** End Patch\nE"
    model.script = [Shell(patch.format("inside")), Shell(patch.format(tmp_path / "outside"))]
    heard = Heard(True)

    async with codex(confined()) as host:
        await say(host, listener=heard)

    assert heard.activities[0] == Activity("edit", str(confined().folder / "inside"), ANY)
    assert (confined().folder / "inside").read_text() == "text\n"
    assert not (tmp_path / "outside").exists()


async def test_an_unknown_provider_fails_before_any_prompt(confined, model):
    error = await failure_of(host_for(confined(), provider="nowhere").start())

    assert error.failure is Failure.PROVIDER and "nowhere" in error.message
    assert not model.requests and not descendants(os.getpid())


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


async def test_a_question_is_answered_in_place(confined, model):
    model.script = [Ask("Which one?", ("red", "blue"))]
    heard = Heard("turquoise")

    async with codex(confined(), interactive=True) as host:
        await say(host, listener=heard)

    assert heard.questions == [("Which one?", ("red", "blue"))]
    assert "turquoise" in model.requests[-1].results[0]


async def test_a_correction_enters_the_running_turn_once(confined, model):
    model.script = [Say("first thought", chunks=2, pause=threading.Event()), Say("corrected")]
    heard = Heard()

    async with codex(confined()) as host:
        turn = asyncio.create_task(say(host, listener=heard))
        await eventually(lambda: heard.said)
        assert await host.steer("key", "use tabs")
        assert await turn == "corrected"
        assert not await host.steer("late", "too late")

    assert heard.steers == ["key"] and heard.said.endswith("\n\ncorrected")
    assert model.requests[-1].text.count("use tabs") == 1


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
