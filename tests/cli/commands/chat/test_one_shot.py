"""`longwatch chat TEXT`, as a script or a pipe uses it."""

import os
import shutil
import struct
import subprocess
import sys
import threading
import zlib
from subprocess import PIPE

import pytest
from codex_cli_bin import bundled_codex_path

from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Ask, Fail, Hold, Say, Shell
from tests.support.scratch import LONGWATCH
from tests.support.waiting import wait_until


def png():
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(4))) + chunk(b"IEND", b"")


def test_a_failed_turn_is_reported_and_the_conversation_goes_on(cli, model):
    model.script = [Say("Noted."), Fail(500), Say("It is 8123.")]

    first = cli.json("chat", "the port is 8123")
    failed = cli.json("chat", "and now?", "--conversation", "C1", status=1)
    third = cli.json("chat", "which port?", "--continue")

    assert [first[key] for key in ("conversation", "turn", "state", "text")] == [
        "c1",
        "u1",
        "completed",
        "Noted.",
    ]
    assert (failed["state"], failed["error"]["code"]) == ("failed", "model_unavailable")
    assert (third["conversation"], third["tokens"]) == ("c1", 120)
    assert "the port is 8123" in model.requests[-1].text
    assert [each["title"] for each in cli.json("conversation", "list")["items"]] == ["the port is 8123"]
    shown = cli("conversation", "show", "c1").stdout
    assert shown.index("Noted.") < shown.index("Failed: ") < shown.index("> which port?\nIt is 8123.")


def test_words_reach_a_pipe_as_they_come_and_a_terminal_would_obey_none(cli, model):
    rest = threading.Event()
    model.script = [Shell("true"), Say("Begun \x1b[2J\x07 and 中文, then the end", chunks=2, pause=rest)]

    chat = cli.start("chat", input="from a pipe\n")
    chat.wait_for("Begun")
    rest.set()
    result = chat.wait()

    assert (result.stdout, result.stderr) == ("Begun  and 中文, then the end\n", "  $ true\n")
    assert model.requests[0].prompt.strip() == "from a pipe"


def test_a_chat_writes_only_with_leave(cli, model, tmp_path):
    model.script = [Shell("touch early"), Say("ok"), Shell("touch late")]

    cli("chat", "write it")
    cli("chat", "again", "--conversation", "c1", "--write")

    assert [path.name for path in tmp_path.iterdir()] == ["late"]


def test_images_and_files_reach_the_agent_with_the_text(cli, model, home):
    hidden = home.state.parent / ".ssh"  # a place that the agent can't read by itself
    hidden.mkdir()
    (hidden / "data 1.csv").write_text("a,b\n1,41\n")
    (hidden / "shot.PNG").write_bytes(png())
    model.script = lambda r: (
        Say("ok") if r.results else Shell(f"cat {r.text.split('Attached files:')[1].split()[1]}")
    )

    cli("chat", "sum column B", "--attach", hidden / "data 1.csv", "--attach", hidden / "shot.PNG")

    assert model.requests[0].images == 1
    assert "sum column B" in model.requests[0].text
    assert "1,41" in model.requests[1].results[0]


def test_with_no_terminal_whatever_is_asked_is_denied_at_once(cli, model, tmp_path):
    model.script = [Shell("touch outside", escalate=True), Ask("Which colour?"), Say("Never mind.")]

    result = cli("chat", "go", "--json")

    assert result.json["text"] == "Never mind."
    assert result.stderr.count("Denied: there is no terminal") == 2
    assert not (tmp_path / "outside").exists()


def test_a_lost_history_starts_afresh_once_and_says_so(cli, model):
    cli("chat", "one")
    shutil.rmtree(os.path.join(os.environ["CODEX_HOME"], "sessions"))

    afresh = cli("chat", "two", "-c", "--json")
    later = cli.json("chat", "three", "-c")

    assert [remark["code"] for remark in afresh.json["remarks"]] == ["history_lost"]
    assert "earlier history is gone" in afresh.stderr
    assert later["remarks"] == []
    assert "two" in [message.text for message in model.requests[-1].messages]


def test_a_20_mb_line_is_delivered_and_the_conversation_stays_usable(cli, model, home):
    # It swells on its way out of Codex, which would take a minute to read so much from its model.
    swell = "import sys\nfor line in sys.stdin: print(line.replace('SWELL', 'x' * 20_000_000), end='')"
    program = home.state.parent / "codex"
    program.write_text(f'#!/bin/sh\n{bundled_codex_path()} "$@" | {sys.executable} -u -c "{swell}"\n')
    program.chmod(0o755)
    home.config.write_text(f'codex.binary = "{program}"\n')
    model.script = [Say("SWELL, the end")]

    whole = cli("chat", "say a lot").stdout == "x" * 20_000_000 + ", the end\n"

    assert whole
    assert cli.json("chat", "and now?", "-c")["state"] == "completed"


def test_a_new_model_or_provider_keeps_the_history_and_the_sandbox(cli, model, tmp_path):
    cli("chat", "the port is 8123", "--model", "scripted-other")
    model.script = [Shell("touch written")]

    moved = cli.json("chat", "two", "-c", env={"LONGWATCH_CODEX_MODEL_PROVIDER": "second"})
    cli("chat", "three", "-c", "--model", "scripted-model")

    used = [(request.path.split("/")[1], request.model) for request in model.requests]
    assert used == [
        ("scripted", "scripted-other"),
        *[("second", "scripted-other")] * 2,
        ("second", "scripted-model"),
    ]
    assert "the port is 8123" in model.requests[-1].text
    assert moved["provider"] == "second"
    assert not (tmp_path / "written").exists()
    assert "via second" in cli("conversation", "show", "c1").stdout


def test_an_unknown_provider_fails_before_any_prompt_is_sent(cli, model):
    error = cli.json("chat", "hello", "--provider", "nowhere", status=1)["error"]

    assert (error["code"], model.requests) == ("provider", [])
    assert "nowhere" in error["message"]


@pytest.mark.parametrize("host", ["claude", "acp:opencode"])
def test_a_chat_runs_on_the_other_hosts_and_says_what_they_lack(cli, chats, model, home, host):
    setup = scripted_host(host, model.url, home.state.parent / "host")
    home.config.write_text(setup.config)
    release, acp = threading.Event(), host.startswith("acp")
    model.script = [Hold(release, Say("Hello there."))]
    chat = cli.start("chat", "hello", *setup.flags, env=setup.env)
    model.wait(timeout=90)

    if acp:  # it can't be steered, so the correction waits for a turn of its own
        correction = chats.send("c1", "use blue", steer=True)
        wait_until(lambda: "turn.waiting" in chats.heard(correction), "the correction to be queued")
    release.set()
    result = chat.wait()

    assert result.stdout == "Hello there.\n"
    assert ("under-reports tokens" in result.stderr) == acp


def test_the_steward_remembers_a_preview_from_one_command_to_the_next(cli, model, shop):
    cli("workspace", "add", "shop", shop)

    preview = cli("chat", "--steward", "/delegate fix the app").stdout
    confirmed = cli.json("chat", "--steward", "/confirm")

    assert "Delegate this to shop?" in preview
    assert (confirmed["conversation"], confirmed["text"][:12]) == ("c1", "g1 is queued")
    assert model.requests == []


@pytest.mark.parametrize(
    ("words", "status", "code"),
    [
        (["  "], 1, "empty_text"),
        (["-"], 1, "too_large"),
        (["hi", "--attach", "missing.png"], 1, "no_file"),
        (["hi", "--attach", "huge.bin"], 1, "too_large"),
        (["hi", "--dir", "missing"], 1, "no_folder"),
        (["hi", "--conversation", "c9"], 1, "not_found"),
        (["hi", "--steward", "--write"], 1, "steward"),
        (["/STOP", "--conversation", "c1"], 2, "usage"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(cli, chats, tmp_path, words, status, code):
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(100 * 2**20 + 1)

    piped = "x" * (2**20 + 1) if words == ["-"] else ""
    assert cli.json("chat", *words, status=status, input=piped)["error"]["code"] == code
    assert chats.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM conversations")) == 0


def test_a_conversation_goes_on_in_postgresql(cli, model, postgres_url):
    env = {"LONGWATCH_DATABASE_URL": postgres_url}

    cli("chat", "the port is 8123", env=env)

    assert cli.json("chat", "which port?", "--continue", env=env)["conversation"] == "c1"
    assert "the port is 8123" in model.requests[-1].text


def test_a_reader_who_leaves_stops_the_turn(chats, model, tmp_path):
    model.script = [Say("Nobody reads this", chunks=2, pause=threading.Event())]

    with subprocess.Popen([LONGWATCH, "chat", "hi"], cwd=tmp_path, stdout=PIPE, stderr=PIPE) as chat:
        chat.stdout.close()

        assert chat.stderr.read() == b""
    assert chats.turn("u1").state == "stopped"
