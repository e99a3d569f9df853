"""`longwatch schedule`, and a real service that keeps it."""

from tests.support.goals import CHECK, fixing
from tests.support.repositories import git
from tests.support.waiting import wait_until


def test_a_schedule_is_echoed_with_its_next_three_times_and_a_wrong_one_refused(cli, shop):
    add = ("schedule", "add", "update the locks", "--dir", shop)
    echo = cli(*add, "--cron", "30 6 * * *", "--tz", "Europe/Warsaw").stdout
    assert (echo.count("06:30:00"), "(Europe/Warsaw)" in echo, "new branch" in echo) == (3, True, True)
    plain = cli.json("schedule", "add", "tidy", "--cron", "@daily", env={"TZ": "Asia/Shanghai"})
    assert (plain["zone"], plain["next"][0][10:], plain["worktree"]) == (
        "Asia/Shanghai",
        "T00:00:00+08:00",
        False,
    )

    assert "'30 6 * * mon-fri'" in cli(*add, "--cron", "6:30", status=1).stderr
    assert cli.json(*add, "--cron", "@daily", "--tz", "Mars", status=1)["error"]["code"] == "bad_zone"
    assert "--every 30m" in cli(*add, status=2).stderr

    cli("schedule", "remove", "s2")
    [_, listed] = cli("schedule", "list").stdout.splitlines()
    assert listed.split()[:7] == ["s1", "30", "6", "*", "*", "*", "Europe/Warsaw"]


def test_a_schedule_that_could_never_get_its_worktree_is_refused_at_once(cli, tmp_path):
    add = ("schedule", "add", "tidy", "--every", "1h", "--dir", tmp_path / "plain")
    (tmp_path / "plain/.git").mkdir(parents=True)
    assert cli.json(*add)["worktree"] is False
    assert cli.json(*add, "--workers", "2", status=1)["error"]["code"] == "no_repository"
    git(tmp_path / "plain", "init")
    assert cli.json(*add, status=1)["error"]["code"] == "no_commits"


def test_an_agent_wakes_only_once_the_confined_command_succeeds(cli, shop, model, home):
    def history(schedule):
        return {firing["result"] for firing in cli.json("schedule", "history", schedule)["items"]}

    model.script = fixing()
    cli.start("serve", "--port", "0", "--json", env={"DEPLOY_KEY": "not-for-children"}).first_line()
    when = f"touch mine; ls {home.database}; echo key=$DEPLOY_KEY.; test -f ready && mkdir $TMPDIR/seen"
    cli("schedule", "add", "fix the app", "--dir", shop, "--every", "0.5s", "--when", when, "--check", CHECK)
    cli("schedule", "add", "never", "--dir", shop, "--every", "0.5s", "--when", "no-such-program")
    wait_until(lambda: "unmet" in history("s1") and "failed" in history("s2"))
    assert (model.requests, cli.json("goal", "list")["total"]) == ([], 0)
    assert [item["subject"] for item in cli.json("status")["attention"]["items"]] == ["s2"]

    (shop / "ready").touch()

    [goal] = wait_until(lambda: cli.json("goal", "list", "--state", "done")["items"])
    assert goal["outcome"] == "verified"
    assert git(shop, "show", f"{goal['branch']}:app.txt") == "fixed"
    assert git(shop, "status", "--porcelain") == "?? ready"
    assert "key=." in model.requests[0].prompt
    assert "cannot access" in model.requests[0].prompt
    assert cli.json("goal", "list")["total"] == 1


def test_a_schedule_tells_of_a_protected_pattern_that_matches_nothing(cli, project):
    (project / "kept.txt").touch()

    added = cli("schedule", "add", "Tidy", "--every", "1d", "--dir", project, "--protect", "kpet.*")
    edited = cli("schedule", "edit", "s1", "--protect", "kept.*", "--protect", "test/")

    assert added.stderr.endswith("matches no file yet, so check the spelling: kpet.*\n")
    assert edited.stderr.endswith("matches no file yet, so check the spelling: test/\n")
    assert cli.json("schedule", "edit", "s1", "--max-turns", 3)["unmatched"] == ["test/"]
    assert cli.json("schedule", "edit", "s1", "--no-protect")["unmatched"] == []


def test_a_schedule_shows_all_that_its_runs_get_as_its_goal_does(cli, shop):
    objective = "word " * 60 + "end"
    options = ("--always", "make lint", "--network", "--env", "NPM_TOKEN", "--model", "big")
    cli("schedule", "add", objective, "--every", "1d", "--dir", shop, "--protect", "app.txt", *options)
    cli("schedule", "run", "s1")

    for shown in (cli("schedule", "show", "s1").stdout, cli("goal", "show", "g1").stdout):
        assert all(
            each in shown
            for each in (objective, "make lint", "network", "$NPM_TOKEN", "codex big", "app.txt")
        )
