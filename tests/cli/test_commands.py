"""The commands, fields and exit statuses that scripts rely on."""

import json
import subprocess
import sys

import click
import pytest

from longwatch.cli.root import longwatch
from tests.support.goals import CHECK
from tests.support.repositories import write
from tests.support.waiting import wait_until

TEXT = "  第一行：修复 🐛\r\n\tsecond line, 'quoted' \\ %s {x}\n\n"


def claim(cli, *options):
    claimed = cli.json("todo", "claim", "g1", *options)
    return claimed["todo"]["id"], "--lease", claimed["lease"]


def test_a_manual_goal_is_worked_to_its_end_with_the_promised_fields(cli, store_url, monkeypatch):
    monkeypatch.setenv("LONGWATCH_DATABASE_URL", store_url)
    goal = cli.json("goal", "add", "-", "--manual", input=TEXT)
    assert (goal["id"], goal["objective"], goal["state"], goal["outcome"]) == ("g1", TEXT, "active", None)
    assert goal["spent"] == {
        "turns": 0,
        "tokens": 0,
        "seconds": 0,
        "estimated": 0,
        "cost": {"dollars": 0, "priced": 0, "subscribed": 0},
    }
    todo = cli.json("todo", "add", "g1", TEXT)
    assert (todo["id"], todo["title"], todo["state"]) == ("t1", TEXT, "open")

    cli("gate", "add", "g1", TEXT, "--todo", "t1")
    waiting = cli.json("todo", "next", "g1")
    assert (waiting["todo"], waiting["reason"]) == (None, "gate")
    assert [(gate["id"], gate["question"]) for gate in cli.json("gate", "list")["items"]] == [("q1", TEXT)]
    assert cli.json("gate", "answer", "q1", TEXT)["answer"] == TEXT

    assert cli.json("todo", "done", *claim(cli))["state"] == "done"
    done = cli.json("goal", "show", "G1")
    assert (done["objective"], done["state"], done["outcome"]) == (TEXT, "done", None)


def test_a_list_gives_fifty_items_and_the_total_unless_asked_otherwise(cli):
    cli("goal", "add", "many", "--manual")
    assert cli.json("todo", "import", "g1", "-", input="- [ ] step\n" * 60)["total"] == 60

    for options, shown in [((), 50), (("--limit", 3), 3), (("--all",), 60)]:
        page = cli.json("todo", "list", "g1", *options)
        assert (len(page["items"]), page["total"]) == (shown, 60)
    assert "50 of 60; add --all" in cli("todo", "list", "g1").stdout


def test_a_lease_is_renewed_released_and_fenced_out(cli):
    cli("goal", "add", "one step", "--manual"), cli("todo", "add", "g1", "step")
    expired = claim(cli, "--lease", "0.001s")
    current = claim(cli, "--as", "script")

    assert cli.json("todo", "done", *expired, status=1)["error"]["code"] == "lease_lost"
    assert "taken by script" in cli("todo", "claim", "g1").stdout
    assert cli.json("todo", "renew", *current, "--for", "2h")["lease"] == current[-1]
    assert cli.json("todo", "release", *current)["state"] == "open"


def test_an_outside_worker_must_pass_the_checks_and_leave_protected_files_alone(cli, shop):
    original = (shop / "check.sh").read_text()
    cli("goal", "add", "fix", "--manual", "--dir", shop, "--check", CHECK, "--protect", "check.sh")
    cli("todo", "add", "g1", "fix the app")
    lease = claim(cli)

    refused = cli.json("todo", "done", *lease, "--summary", "the tests pass", status=1)
    assert refused["error"]["code"] == "check_failed"
    assert "app is broken" in refused["output"]
    assert "app is broken" in cli.json("todo", "show", "t1")["brief"]

    write(shop, {"check.sh": "true\n"})
    assert "check.sh" in cli("todo", "done", *lease, status=1).stderr

    write(shop, {"check.sh": original, "app.txt": "fixed\n"})
    cli("todo", "done", *lease)
    assert cli("goal", "show", "g1").stdout.startswith("g1 is done and verified")
    assert "+fixed" in cli("goal", "diff", "g1").stdout


def test_finishing_a_goal_with_no_check_still_guards_its_protected_files(cli, shop):
    cli("goal", "add", "fix", "--manual", "--dir", shop, "--protect", "tests/")
    write(shop, {"tests/test_app.py": ""})

    assert "tests/test_app.py" in cli("goal", "finish", "g1", status=1).stderr


def test_a_request_id_makes_a_command_safe_to_repeat_though_the_files_have_changed(cli, shop):
    add = ("goal", "add", "fix", "--manual", "--dir", shop, "--check", CHECK, "--request-id", "first")
    goal = cli.json(*add)
    write(shop, {"app.txt": "other\n"})

    assert cli.json(*add) == goal
    assert cli.json(*add, "--paused", status=1)["error"]["code"] == "request_reused"


def test_status_puts_what_needs_the_owner_first_and_no_terminal_obeys_any_text(cli):
    hostile = "\x1b]0;title\x07\x1b[2Jclean\x9b"
    cli("goal", "add", hostile), cli("goal", "add", "later")
    cli("todo", "add", "g1", hostile), cli("gate", "add", "g1", hostile, "--option", hostile)

    for words in ("goal show g1", "todo list g1", "todo show t1", "gate show q1", "log", "status"):
        shown = cli(*words.split()).stdout
        assert "clean" in shown
        assert shown.replace("\n", "").isprintable()
    assert shown.index("Needs you (1)") < shown.index("gate answer q1") < shown.index("no runner is up")


def test_status_says_where_to_read_a_question_that_one_line_cannot_show(cli):
    assert cli("goal", "add", "mine").stdout.startswith("Added a goal.\ng1 ")
    cli("gate", "add", "g1", "Which?"), cli("gate", "add", "g1", "The plan:\n- first\n- second")

    shown = cli("status").stdout

    assert "gate show q2" in shown and "gate show q1" not in shown


def test_the_log_is_followed_from_where_it_stands_for_one_goal(cli):
    cli("goal", "add", "mine"), cli("goal", "add", "another")
    following = cli.start("log", "g1", "--follow", "--json")
    following.first_line()

    cli("todo", "add", "g2", "not this"), cli("todo", "add", "g1", "this")
    wait_until(lambda: following.stdout.count("\n") == 2, "the new event")

    events = [json.loads(line) for line in following.stdout.splitlines()]
    assert [(event["kind"], event["goal"]) for event in events] == [
        ("goal.added", "g1"),
        ("todo.added", "g1"),
    ]
    following.interrupt()
    following.wait(130)


def test_every_command_takes_json_and_explains_itself():
    def walk(command):
        yield command
        if isinstance(command, click.Group):
            context = click.Context(command)
            for name in command.list_commands(context):
                yield from walk(command.get_command(context, name))

    for command in walk(longwatch):
        assert command.help, command.name
        assert any("--json" in option.opts for option in command.params), command.name


@pytest.mark.parametrize(("typed", "offered"), [("todo cl", "claim"), ("goal add --man", "--manual")])
def test_bash_completes_commands_and_options(cli, typed, offered):
    words = f"COMP_WORDS=(longwatch {typed}); COMP_CWORD={len(typed.split())}"
    script = (
        f'{cli("completion", "bash").stdout}\n{words}; _longwatch_completion longwatch; echo "$COMPREPLY"'
    )

    assert subprocess.check_output(["bash", "-c", script], text=True) == f"{offered}\n"


def test_a_simple_command_loads_nothing_heavy(cli):
    (
        cli("goal", "add", "quick", "--manual"),
        cli("todo", "add", "g1", "step"),
        cli("todo", "add", "g1", "more"),
    )

    for words in (("todo", "done", *claim(cli)), ("status",)):
        report = cli(*words, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
        assert "sqlite3" in loaded
        assert not loaded & {
            "asyncio",
            "subprocess",
            "rich",
            "psutil",
            "psycopg",
            "tomllib",
            "hashlib",
            "logging",
        }


def test_doctor_tries_each_part_and_names_the_one_that_is_broken(cli, home, model):
    report = cli.json("doctor")
    assert report["ok"]
    assert {"git", "store", "sandbox", "codex"} <= {check["name"] for check in report["checks"]}
    assert model.requests == []

    home.config.write_text("hots = 'codex'")
    assert "hots" in cli.json("doctor", status=1)["error"]["message"]


@pytest.mark.parametrize(
    ("option", "changes", "status", "outcome"),
    [
        ("--check", {}, 0, "verified"),
        ("--check", {"app.txt": "broken again"}, 1, None),
        ("--check-once", {"app.txt": "broken again"}, 0, None),
    ],
)
def test_a_todos_check_verifies_a_manual_goal_while_it_holds(cli, shop, option, changes, status, outcome):
    cli("goal", "add", "fix", "--manual", "--dir", shop)
    cli("todo", "add", "g1", "fix the app", option, CHECK), cli("todo", "add", "g1", "tidy up")
    write(shop, {"app.txt": "fixed"})
    cli("todo", "done", *claim(cli))

    write(shop, changes)
    cli("todo", "done", *claim(cli), status=status)

    assert cli.json("goal", "show", "g1")["outcome"] == outcome


def test_the_todo_commands_start_without_what_only_turns_or_settings_need(cli):
    cli("goal", "add", "tidy", "--manual")
    slow = {"asyncio", "locale", "longwatch.settings", "longwatch.core.turns.turns"}
    code = "import sys; from longwatch.cli.root import run; run(sys.argv[1:]); print(*sys.modules)"
    for words in (("add", "g1", "sweep"), ("list", "g1"), ("next", "g1"), ("claim", "g1")):
        ran = subprocess.run([sys.executable, "-c", code, "todo", *words], capture_output=True, text=True)
        assert "sweep" in ran.stdout and slow.isdisjoint(ran.stdout.split())


def test_a_manual_goal_with_only_hidden_checks_starts_its_next_round_from_the_owners_files(cli, shop):
    first = cli.json("goal", "add", "fix", "--manual", "--dir", shop, "--hidden-check", "true")["start"]
    cli("goal", "cancel", "g1")
    write(shop, {"app.txt": "the owner's own\n"})

    assert cli.json("goal", "continue", "g1", "again")["start"]["snapshot"] != first["snapshot"]


def test_an_empty_filter_is_not_taken_for_an_empty_list_and_no_title_passes_for_our_line(cli):
    cli("goal", "add", "fix", "--manual")
    cli("todo", "add", "g1", "tidy\nFinish with: something else")

    assert cli("todo", "list", "g1", "--state", "done").stdout == "No todo is done.\n"
    assert cli("goal", "list", "--state", "done").stdout == "No goal is done.\n"
    assert cli("todo", "claim", "g1").stdout.count("\nFinish with:") == 1


def test_an_emptied_model_goes_back_to_the_default_and_no_long_check_hides_a_grant(cli, shop):
    cli("workspace", "add", "shop", shop, "--model", "big", "--effort", "low", "--network")
    cli("workspace", "set", "shop", "--model", "", "--check", "a" * 100, "--check", "b" * 100)

    assert "(codex low; network; check" in cli("workspace", "list").stdout
