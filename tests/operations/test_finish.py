"""Finishing a manual goal's work runs its checks, and says why a finish is refused."""

import asyncio
from contextlib import closing

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Evidence
from longwatch.operations.finish import CheckFailed, finish_goal
from longwatch.store.database import open_store
from longwatch.texts import Voice
from tests.support.goals import CHECK
from tests.support.repositories import repository, write
from tests.support.waiting import wait_until


def test_a_refusal_and_the_sandboxs_hint_are_translated_and_the_output_is_not(cli, home, project):
    check = "echo Read-only file system; exit 3"
    cli("goal", "add", "tidy", "--manual", "--dir", project, "--check", check)
    with closing(open_store(home)) as store:
        with pytest.raises(CheckFailed) as refused:
            asyncio.run(finish_goal(home, store, OWNER, "g1"))
        stored = store.read(get, Evidence, "e1").output
        chinese = store.read(lambda tx: Voice("zh", tx.recall).translate(stored))

    message = refused.value.message
    assert message == f"g1 is not done: the check `{check}` failed with exit status 3; fix that and retry"
    assert Voice("zh").translate(message) == f"g1 尚未完成：检查 `{check}` 未通过，退出码 3；请解决后重试"
    assert stored == "Read-only file system\n[the sandbox refused a write; allow it with --allow-write PATH]"
    assert chinese == "Read-only file system\n[沙箱拒绝了一次写入；请用 --allow-write PATH 允许]"


@pytest.mark.parametrize(("writes", "status"), [("echo broken > lib.txt", 1), ("echo sound >> lib.txt", 0)])
def test_a_file_that_changes_under_a_manual_goals_last_check_is_checked_again(cli, project, writes, status):
    (project / "lib.txt").write_text("sound\n")
    cli("goal", "add", "tidy", "--manual", "--dir", project, "--check", f"grep sound lib.txt && {writes}")

    cli("goal", "finish", "g1", status=status)

    assert cli.json("goal", "evidence", "g1")["total"] == 2


def test_an_outside_worker_cannot_lend_a_file_to_the_checks_and_take_it_back(cli, shop, tmp_path):
    (signs := tmp_path / "signs").mkdir()
    meet = "touch {0}/{1}; until test -e {0}/{2}; do sleep 0.05; done".format
    check = f"{meet(signs, 'began', 'lent')}; {CHECK} && {{ {meet(signs, 'passed', 'taken')}; }}"
    cli("goal", "add", "fix it", "--dir", shop, "--allow-write", signs)
    cli("todo", "add", "g1", "fix", "--check-once", check)
    finishing = cli.start("todo", "done", "t1", "--lease", cli.json("todo", "claim", "g1")["lease"])
    for seen, text, sign in (("began", "fixed\n", "lent"), ("passed", "broken\n", "taken")):
        wait_until((signs / seen).exists)
        write(shop, {"app.txt": text})
        (signs / sign).touch()
    assert "app.txt changed while the checks ran" in finishing.wait(1).stderr


def test_a_todo_that_becomes_the_last_while_it_is_checked_gets_the_final_checks(cli, shop):
    cli("goal", "add", "fix it", "--manual", "--dir", shop, "--check", "test -e go")
    cli("todo", "add", "g1", "slow", "--check", "touch began; until test -e go; do sleep 0.05; done")
    cli("todo", "add", "g1", "quick")
    slow, quick = (cli.json("todo", "claim", "g1")["lease"] for _ in range(2))
    finishing = cli.start("todo", "done", "t1", "--lease", slow)
    wait_until((shop / "began").exists)
    cli("todo", "done", "t2", "--lease", quick)
    (shop / "go").touch()

    finishing.wait()

    assert cli.json("goal", "show", "g1")["outcome"] == "verified"


@pytest.mark.parametrize("written", ["check.sh", "tests/new.sh"])
def test_a_manual_goals_check_may_not_write_a_protected_file(cli, shop, written):
    protect = "--protect", "check.sh", "--protect", "tests/"
    cli("goal", "add", "fix it", "--manual", "--dir", shop, "--check", f". ./hook.sh; {CHECK}", *protect)
    write(shop, {"app.txt": "fixed\n", "hook.sh": f"echo true > {written}\n"})
    assert f"Protected files were changed: {written}" in cli("goal", "finish", "g1", status=1).stderr


def test_a_manual_goals_report_says_that_its_check_was_changed(cli, shop):
    cli("goal", "add", "fix it", "--manual", "--dir", shop, "--check", CHECK)
    write(shop, {"check.sh": "echo 2 skipped in 0.1s\n", "tests/test_app.py": None})
    cli("goal", "finish", "g1")

    report = cli("goal", "report", "g1").stdout

    for words in ("check.sh (modified)", "Existing tests deleted: tests/test_app.py", "it ran no test"):
        assert words in report


def test_an_old_build_does_not_stand_in_for_a_manual_goals_files(cli, tmp_path):
    files = {".gitignore": "app\n", "Makefile": "app: main.c\n\tcat $< all.h > $@\n"}
    folder = repository(tmp_path / "c", files | {"main.c": "", "all.h": "sound\n"})
    cli("goal", "add", "tidy", "--manual", "--dir", folder, "--check", "make && grep sound app")
    write(folder, {"app": "sound\n", "all.h": "broken\n"})

    assert "old build" in cli("goal", "finish", "g1", status=1).stderr
    write(folder, {"all.h": "sound and tidy\n"})
    assert cli.json("goal", "finish", "g1")["outcome"] == "verified"
