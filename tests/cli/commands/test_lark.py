"""`longwatch lark` and `longwatch workspace`."""

import re
import subprocess
import sys

from longwatch.cli.commands.doctor.channels import diagnose
from longwatch.core.channels.kinds import KINDS
from longwatch.secrets import read_secrets
from longwatch.store.database import open_store
from tests.support.repositories import repository


def add(cli, lark, app, secret=None, **options):
    words = ("--app-id", app.id, "--owner", app.open_id("olive"), "--base-url", lark.url)
    return cli.json("lark", "add", *words, env={"LONGWATCH_LARK_APP_SECRET": secret or app.secret}, **options)


def test_from_no_app_to_a_first_answer_and_back_with_no_restart(cli, lark, model, home, tmp_path):
    cli.start("serve", "--port", "0", "--json").first_line()
    setup = cli.start("lark", "setup", "--base-url", lark.url, "--accounts-url", lark.accounts_url())
    setup.wait_for("--paste")
    app = lark.scan(re.search(r"http\S+", setup.stderr)[0], "olive")
    done = setup.wait()
    assert f"Added App {app.id}" in done.stdout and app.secret not in done.stdout + done.stderr
    lark.wait_for_connection(app)
    lark.wait_for_message(lark.say(lark.dm(app, "olive"), "olive", "/status"), "This conversation is idle")

    second = lark.add_app()
    group = lark.add_group("Team", app, second)
    cli("workspace", "add", "Shop", repository(tmp_path / "shop", {"a": "a"}))
    assert cli.json("lark", "chats")["items"] == [{"id": group.id, "name": "Team", "workspace": None}]
    assert cli.json("lark", "bind", group.id, "--workspace", "shop", "--allow", "ALL")["allow"] == ["all"]
    add(cli, lark, second)
    assert cli.json("lark", "bind", group.id, "--workspace", "shop", status=1)["error"]["code"] == "which_app"
    lark.wait_for_connection(second)
    answer = lark.wait_for_message(lark.say(group, "ann", "hello", at=[app]), "ok")
    assert answer.sender is app and "listens" in cli("lark", "list").stdout

    app.secret = "rotated"
    [old] = lark.connections(app)
    add(cli, lark, app)
    lark.wait_for(lambda: lark.connections(app) and old not in lark.connections(app))
    cli("lark", "unbind", group.id)
    cli("lark", "remove", app.id)
    lark.wait_for(lambda: not lark.connections(app))
    assert "rotated" not in read_secrets(home).values()
    assert [item["app"] for item in cli.json("lark", "list")["items"]] == [second.id]


def test_wrong_input_names_its_cause_and_stores_nothing(cli, lark, lark_app, home):
    assert add(cli, lark, lark_app, "wrong", status=1)["error"]["code"] == "lark_credentials"
    words = ("lark", "add", "--app-id", lark_app.id, "--owner")
    for code, more, secret in (
        ("no_secret", ("ou_1",), ""),
        ("bad_id", ("Olive",), "x"),
        ("bad_url", ("ou_1", "--base-url", lark.url.removeprefix("http://")), "x"),
    ):
        assert cli.json(*words, *more, input=secret, status=1)["error"]["code"] == code
    setup = ("lark", "setup", "--base-url", lark.url.removeprefix("http://"), "--accounts-url")
    assert cli.json(*setup, lark.accounts_url(), status=1)["error"]["code"] == "bad_url"
    assert cli.json("lark", "bind", "oc_1", "--workspace", "x", status=1)["error"]["code"] == "no_app"
    assert (read_secrets(home), cli.json("lark", "list")["total"]) == ({}, 0)


def test_binding_warns_of_a_folder_without_git_unless_it_is_the_owners_read_only_dm(
    cli, lark, lark_app, tmp_path
):
    def problems(chat, *words):
        return cli.json("lark", "bind", chat, "--workspace", "plain", *words)["problems"]

    add(cli, lark, lark_app)
    (tmp_path / "plain").mkdir()
    cli("workspace", "add", "plain", tmp_path / "plain")
    owner = lark_app.open_id("olive")

    assert problems(owner) == []
    for [warning] in (problems(owner, "--write"), problems("oc_1")):
        assert warning.startswith("every request will fail")


def test_a_missing_scope_or_event_is_named_with_how_to_grant_it(cli, lark, home):
    app = lark.add_app(without=["im:message.group_msg", "im.message.recalled_v1"])
    typed = f"{app.id}\n{app.secret}\n{app.open_id('olive')}\n"
    assert len(cli.json("lark", "setup", "--paste", "--base-url", lark.url, input=typed)["problems"]) == 2
    store = open_store(home)
    scope, event = (text for _, passed, text in diagnose(home, store) if not passed)
    store.close()
    assert "scope im:message.group_msg" in scope and f"{lark.url}/app/{app.id}/auth" in scope
    assert "event im.message.recalled_v1" in event and lark.calls("endpoint") == []


def test_a_workspace_keeps_its_flags_until_they_are_changed(cli, tmp_path):
    cli("workspace", "add", "shop", tmp_path, "--model", "m", "--network", "--env", "A", "--no-steward")
    changed = cli.json("workspace", "set", "shop", "--env", "B", "--steward")
    assert (changed["agent"]["model"], changed["access"]["network"], changed["steward"]) == ("m", True, True)
    assert changed["access"]["env"] == ["A", "B"]
    assert cli.json("workspace", "set", "shop", "--reset")["access"]["env"] == []
    assert cli.json("workspace", "add", "x", tmp_path / "absent", status=1)["error"]["code"] == "no_folder"
    assert str(tmp_path) in cli("workspace", "list").stdout
    cli("workspace", "remove", "shop")
    assert cli.json("workspace", "list")["total"] == 0


def test_no_services_client_is_loaded_until_there_is_an_app():
    code = (
        "import sys, longwatch.channels.registry, longwatch.cli.commands.doctor.channels, "
        "longwatch.cli.commands.lark, longwatch.cli.commands.slack, longwatch.cli.commands.telegram; "
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    adapters = {f"longwatch.channels.{kind}" for kind in KINDS}
    assert not {"aiohttp", "slack_sdk", *adapters} & set(loaded.split())
