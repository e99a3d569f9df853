"""Each example in the reference, run or put to use. Where only an account could run one, the test says so."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from longwatch.core.base import attention, owner_routes
from longwatch.core.base.model import Goal, Todo
from longwatch.hosts.registry import login_command
from longwatch.settings import load_settings
from longwatch.store.database import open_store
from tests.docs import manual
from tests.docs.reader import call
from tests.docs.shop import FILES, FIXED, shop
from tests.support.postgres import find_programs
from tests.support.repositories import git, write
from tests.support.waiting import wait_for_text, wait_until

follows = pytest.mark.follows


def on_path(name, script):
    """Install a program for this test's user."""
    folder = write(Path.home() / "bin", {name: f"#!/bin/sh\n{script}\n"})
    (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}:{os.environ['PATH']}"


@follows("docs/reference/goals.md")
def test_access_is_given_and_taken_back_and_a_check_reaches_its_database(reader, stored):
    folder = shop()
    reader.go(until="--no-network")
    given = stored(Goal).access
    assert (given.allow_domain, given.allow_port) == (("packages.example.com",), (5432,))
    reader.go()
    assert not (stored(Goal).access.allow_domain or stored(Goal).access.allow_port)

    reader.save("toml", folder / "longwatch.toml")
    on_path("initdb", f'exec {find_programs()}/initdb --no-sync "$@"')
    os.environ["PATH"] += f":{find_programs()}"
    call("""goal add query --manual --check 'psql $DATABASE_URL -c "SELECT 1"' """)
    assert "g2 is done and verified" in call("goal finish g2")


@follows("docs/reference/budgets.md")
def test_the_owners_price_is_read(reader, home):
    reader.save("toml", home.config)
    assert load_settings(home).prices["my-model"].output == 10


@follows("docs/reference/long-goals.md")
def test_a_named_agent_can_be_chosen(reader, home, stored):
    reader.save("toml", home.config)
    shop()
    call("goal add port --agent spare")
    assert stored(Goal).agent.provider == "work"


@follows("docs/reference/verified.md")
def test_a_hidden_check_is_shown_to_the_owner(reader):
    write(shop(), {"held_back/test_zones.py": "def test_zones(): ...\n"})
    reader.go(until="goal hidden")
    assert "pytest -q held_back" in reader.go()


@follows("docs/reference/todos.md")
def test_todos_are_imported_and_a_script_works_a_manual_goal(reader, stored):
    shop(FIXED)
    files = [reader.take("markdown"), reader.take("json")]
    reader.go(until="todo claim")
    reader.stand_ins["TOKEN"] = json.loads(reader.go(until="todo done"))["lease"]
    reader.go()
    assert stored(Goal).outcome == "verified"

    call("goal add parse")
    for text in files:
        call("todo import g2 -", text)
    assert stored(Todo, "title = 'Set up the project'").state == "done"
    assert json.loads(call("todo list g2 --json"))["total"] == 5


@follows("docs/reference/hosts.md")
def test_a_key_logs_in_the_settings_load_and_the_scripted_model_works_a_goal(
    reader, home, model, stored, add_codex_databases
):
    folder = shop()

    def knows_the_login():
        """The other logins need a browser and an account, so the host is only asked if it has the options."""
        options = manual.parse(reader.skip())
        asked = [*login_command(options["host"] or "codex", load_settings(home)), "--help"]
        assert all(word in subprocess.check_output(asked, text=True) for word in options["words"])

    knows_the_login(), knows_the_login()
    reader.type(env={"OPENAI_API_KEY": "sk-example"})
    assert "sk-example" in Path(os.environ["CODEX_HOME"], "auth.json").read_text()
    knows_the_login()

    reader.save("toml", home.config), reader.save("toml", home.config)
    settings = load_settings(home)
    assert (settings.host, settings.acp["opencode"].command[0]) == ("claude", "opencode")
    home.config.unlink()

    add_codex_databases(write(Path.home() / "scripted-codex", {"config.toml": ""}))
    subprocess.run([sys.executable, "-c", reader.take("python")], cwd=folder, check=True)
    assert stored(Goal).outcome == "verified"


@follows("docs/reference/chat.md")
def test_what_is_piped_in_follows_a_chats_text(reader, model):
    write(shop(), FIXED)
    assert "ok\n" in reader.go()
    prompt = model.requests[-1].prompt
    assert prompt.startswith("review this\n\ndiff") and "(100 - percent)" in prompt


@follows("docs/reference/cli.md")
def test_bash_takes_the_completion(reader):
    with reader.typing("&& complete -p longwatch") as shell:
        pass
    assert shell.stdout.startswith("complete ")


@follows("docs/reference/service.md")
def test_the_unit_is_written_and_the_owners_command_is_told_of_a_gate(reader, home, cli):
    with reader.typing("--no-start"):  # to start it would take a login session's systemd
        pass
    assert "serve" in (Path.home() / ".config/systemd/user/longwatch.service").read_text()

    reader.save("toml", home.config)
    on_path("notify-send", 'echo "$@" > ~/notified')
    cli.start("serve", "--port", 0)
    with closing(open_store(home)) as store:
        wait_until(lambda: store.read(owner_routes.for_notice), "the service to start")
        store.write(attention.raise_item, "gate", "q1", "Which day?")
    wait_for_text(Path.home() / "notified", "Which day?")


@follows("docs/reference/api.md")
def test_curl_works_a_manual_goal_and_both_agents_take_the_mcp_server(reader, home, cli, stored):
    url = json.loads(cli.start("serve", "--port", 0, "--json").first_line())["url"]
    reader.stand_ins = {"http://127.0.0.1:7766": url.rstrip("/"), "/srv/shop": shop(FIXED)}
    reader.go(until="/claim")
    reader.stand_ins["TOKEN"] = json.loads(reader.type())["lease"]
    reader.go(until="openapi")
    assert stored(Goal).outcome == "verified"
    assert json.loads(reader.type())["paths"]

    for host in ("codex", "claude"):
        on_path(host, f'exec {shlex.quote(login_command(host, load_settings(home))[0])} "$@"')
    os.environ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
    reader.go()
    assert all(
        '"--as"' in (Path.home() / file).read_text() for file in (".codex/config.toml", ".claude.json")
    )


def binds(reader, placeholder, group):
    """The rest of a chat service's page: its group is listed, and then bound."""
    shop()
    reader.stand_ins[placeholder] = group
    assert str(group) in reader.go(until=" bind ")
    reader.go()
    assert re.search(f"{group} .*shop", call("channel list"))


@follows("docs/reference/slack.md")
def test_a_slack_app_is_set_up_and_a_channel_bound(reader):
    from longwatch.testing.slack import Behaviour, Slack

    with Slack(Behaviour(rate_limits=False)) as slack:
        app = slack.add_app()
        with reader.typing(f"--base-url {slack.url}", input=f"{app.bot_token}\n{app.app_token}\n") as setup:
            slack.wait_for_connection(app)
            slack.say(slack.dm(app, "olive"), "olive", re.search(r"(?m)^[0-9a-f]{16}$", setup.stdout)[0])
        binds(reader, "C012ABCDEF", slack.add_group("shop", app).id)


@follows("docs/reference/lark.md")
def test_a_lark_app_is_set_up_and_a_group_bound(reader, lark):
    with reader.typing(f"--base-url {lark.url} --accounts-url {lark.accounts_url()}") as setup:
        setup.wait_for("--paste")
        app = lark.scan(re.search(r"http\S+", setup.stdout)[0], "olive")
    binds(reader, "oc_…", lark.add_group("Team", app).id)


@follows("docs/reference/telegram.md")
def test_a_telegram_group_is_bound(reader, cli, telegram):
    bot = telegram.add_bot()
    call(f"telegram add --owner 1 --base-url {telegram.url}", bot.token)
    group = telegram.add_group("Team", bot)
    cli.start("serve", "--port", 0)
    joined = {"chat": group.shown(), "new_chat_member": {"status": "administrator"}}
    update = telegram.push(bot, "my_chat_member", joined)
    telegram.wait_for(lambda: update.confirmed)
    binds(reader, "-100123456789", group.id)


@follows("docs/reference/steward.md")
def test_the_stewards_settings_load_and_a_delegation_is_previewed(reader, home, cli):
    reader.save("toml", home.config)
    assert load_settings(home).steward.delegate is False
    home.config.unlink()

    call(f"workspace add shop {shop()}")
    preview = cli("chat", "--steward", reader.take("text")).stdout
    assert "make test" in preview and "/confirm" in preview


@follows("docs/reference/schedules.md")
def test_schedules_are_added(reader):
    shop()
    reader.go()
    assert json.loads(call("schedule list --json"))["total"] == 2


@follows("docs/reference/premerge.md")
def test_a_change_gets_a_receipt_that_the_hook_accepts(reader, scanner_ready):
    folder = shop()
    git(folder, "switch", "-c", "fix")
    reader.save("toml", folder / "longwatch.toml")
    write(folder, FIXED | {"router.py": reader.take("python")})
    reader.save("toml", folder / "longwatch.toml")
    git(folder, "add", "--all"), git(folder, "commit", "--signoff", "-m", "Fix the discount")

    printed = reader.go()

    assert "the factory default" in printed and "unit" in printed


@follows("docs/reference/backups.md")
def test_a_backup_has_the_stated_format_and_is_restored(reader, home):
    shop()
    call("goal add 'keep me'")
    reader.go(until="restore")
    for file in home.state.glob("longwatch.db*"):
        file.rename(Path.home() / file.name)
    reader.go()
    assert "keep me" in call("goal show g1")
    reader.sees((Path.home() / "backup.jsonl").read_text())


@follows("docs/reference/machines.md")
def test_the_store_moves_to_a_database_made_as_shown_and_a_second_machine_joins(reader, postgres, tmp_path):
    shop()
    name = f"role_{os.urandom(4).hex()}"
    script = reader.take("sql").replace("longwatch", name)
    subprocess.run(["psql", "-v", "ON_ERROR_STOP=1", postgres.url()], input=script.encode(), check=True)
    here = f"{name}:PASSWORD@127.0.0.1:{postgres.port}/{name}"  # and the tests' server has no certificate
    reader.stand_ins = {"longwatch:PASSWORD@db.example.com/longwatch": here, "verify-full": "disable"}
    reader.save("text", Path.home() / "url.txt")
    call("goal add 'share me'")

    reader.go(until="db join")
    os.environ["LONGWATCH_HOME"] = str(tmp_path / "second")
    reader.go()

    assert "share me" in call("goal show g1")


@follows("docs/reference/loopx.md")
def test_a_loopx_project_is_imported(reader, stored):
    page = "## Objective\n\n> Open the shop\n\n## Agent Todo\n\n- [ ] [P1] Draw the cart\n"
    registry = {"goals": [{"id": "shop", "state_file": "STATE.md"}]}
    files = {".loopx/registry.json": json.dumps(registry), "STATE.md": page}
    reader.stand_ins["path/to/project"] = shop(FILES | files)

    assert "Draw the cart" in reader.go()
    assert stored(Goal).checks == ("make test",)
