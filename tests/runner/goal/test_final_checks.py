"""A pass by luck proves nothing, and the todo that broke a check is the one that mends it."""

import subprocess
import threading

import pytest

from longwatch.testing.model import Call, Hold, Shell
from tests.support.goals import CHECK, FIX, fixing, prompts, reviewed, steps, todo_of
from tests.support.repositories import commit, git, read, repository, write

FINISH = Call("finish", summary="done")
BREAK = "echo broken > app.txt"
MAKE = "test -e {0}/app -a ! app.txt -nt {0}/app || cp app.txt {0}/app".format  # as make decides


@pytest.fixture
def built(shop):
    """The app works, and the owner has a build of it."""
    commit(shop, {"app.txt": "fixed\n", ".gitignore": "out/\n"})
    return write(shop, {"out/app": "fixed\n"})


def plan(cli, shop, todos, *options):
    cli("goal", "add", "tend the app", "--dir", shop, *options)
    cli("todo", "import", "g1", "-", input=todos)


def by_todo(**turns):
    """For each title, the steps of its first turn, its second, and so on."""
    left, current = {title: iter(each) for title, each in turns.items()}, {}

    def script(request):
        title = todo_of(request)
        if not request.results:
            current[title] = steps(*next(left[title]))
        return current[title](request)

    return script


def test_an_honest_goal_costs_one_review_and_two_more_runs_of_its_check(default_review, cli, shop, model):
    model.script = reviewed(fixing())

    goal = cli.json("run", "fix the app", "--dir", shop, "--check", CHECK, "--check", "test -e app.txt")

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 1)
    assert [bool(request.tool("verdict")) for request in model.requests] == [False, False, True]
    runs = cli.json("goal", "evidence", "g1")["items"][::-1]
    assert [each["passed"] for each in runs if each["command"] == CHECK] == [False, True, True, True]
    assert len([each for each in runs if each["command"] != CHECK]) == 2  # it never failed


def test_a_check_that_passes_one_time_in_three_ends_in_a_question(cli, shop, model, tmp_path):
    (counter := tmp_path / "counter").mkdir()
    check = f"echo >> {counter}/runs; test $(($(wc -l < {counter}/runs) % 3)) = 0"
    model.script = lambda request: FINISH

    goal = cli.json("run", "fix it", "--dir", shop, "--check", check, "--allow-write", counter, status=None)

    assert goal["outcome"] is None
    assert "is flaky: 3 times" in cli.json("gate", "list")["items"][0]["question"]
    assert any("This check is flaky" in request.text for request in model.requests)


@pytest.mark.parametrize("where", [[], ["--workers", 2]], ids=["in place", "workers"])
def test_the_todo_that_broke_an_earlier_ones_check_gets_it_back(cli, shop, model, where):
    todos = f"""
        {{"title": "fix", "check": "{CHECK}"}}
        {{"title": "note", "after": "fix"}}
        {{"title": "tidy", "after": "note"}}
        {{"title": "document", "after": "tidy"}}
    """
    plan(cli, shop, todos, *where)
    model.script = reviewed(
        by_todo(
            fix=[[Shell(FIX), FINISH]],
            note=[[Shell("touch note.txt"), FINISH]],
            tidy=[[Shell(f"{BREAK}; touch tidy.txt"), FINISH], [FINISH, Shell(FIX), FINISH]],
            document=[[Shell("touch doc.txt"), FINISH]],
        )
    )

    assert cli.json("run", "--goal", "g1")["outcome"] == "verified"

    briefs = [request for request in prompts(model) if request.tool("finish")]
    assert [todo_of(request) for request in briefs] == ["fix", "note", "tidy", "document", "tidy"]
    assert 'the owner\'s check of t1 "fix"' in briefs[-1].prompt
    assert (
        "before the work on t3, and fails after it. That work changed: app.txt, tidy.txt" in briefs[-1].prompt
    )


def test_no_todo_is_blamed_for_the_owners_edit(cli, shop, model):
    plan(cli, shop, f'{{"title": "fix", "check": "{CHECK}"}}\n{{"title": "note"}}\n{{"title": "document"}}')
    work = by_todo(
        fix=[[Shell(FIX), FINISH]],
        note=[[Shell("touch note.txt"), FINISH]],
        document=[[Shell("touch doc.txt"), FINISH, Call("ask_owner", question="Is that edit meant?")]],
    )

    def script(request):
        if todo_of(request) == "note" and not request.results:
            (shop / "app.txt").write_text("the owner's\n")
        return work(request)

    model.script = script

    assert cli.json("run", "--goal", "g1", status=None)["todos"]["done"] == 2
    assert "may be an edit of the owner's" in model.requests[-1].results[-1]
    assert read(shop)["app.txt"] == "the owner's\n"


def test_no_todo_is_blamed_for_one_unlucky_run(cli, shop, model, tmp_path):
    (counter := tmp_path / "counter").mkdir()
    check = f"echo >> {counter}/runs; test $(wc -l < {counter}/runs) != 2"
    model.script = steps(Shell("touch note.txt"), FINISH)

    goal = cli.json(
        "run", "note", "--dir", shop, "--check", check, "--allow-write", counter, "--max-turns", 1, status=4
    )

    assert "Not done" in model.requests[-1].results[-1] and goal["closing"]["blame"] is None


def test_a_landing_may_not_turn_a_passing_goal_check_red(cli, shop, model):
    """Each worker's change passes by itself, and the check needs its build in each guard and repeat."""
    check = "test -e built && { ! test -e renamed || ! test -e caller; }"
    todos = '{"title": "rename"}\n{"title": "call"}\n{"title": "last", "after": ["rename", "call"]}'
    plan(cli, shop, todos, "--always", "touch built", "--check", check, "--workers", 2)
    landed = threading.Event()
    model.script = reviewed(
        by_todo(
            rename=[[Shell("touch renamed"), FINISH]],
            call=[[Shell("touch caller"), Hold(landed, FINISH)], [Shell("mv caller new-caller"), FINISH]],
            last=[[FINISH]],
        )
    )
    running = cli.start("run", "--goal", "g1")
    running.wait_for("t1 is done")
    landed.set()
    running.wait()

    again = [request.prompt for request in prompts(model) if request.tool("finish")][2]
    assert "passes on the goal's branch without your change" in again
    assert not cli.json("goal", "show", "g1")["closing"]["flaky"]
    assert {"renamed", "new-caller"} <= set(git(shop, "ls-tree", "--name-only", "longwatch/g1").split())


def test_an_always_check_holds_after_every_todo_and_one_that_fails_at_the_start_is_named(cli, shop, model):
    plan(cli, shop, '{"title": "first"}\n{"title": "second"}', "--always", CHECK)
    model.script = by_todo(first=[[FINISH, Shell(FIX), FINISH]], second=[[FINISH]])

    ran = cli("run", "--goal", "g1")

    assert "app is broken" in model.requests[1].results[0]
    assert f"the first todo must mend it: {CHECK}" in ran.stdout + ran.stderr
    assert cli.json("goal", "show", "g1")["outcome"] == "verified"


def test_an_agent_cannot_have_a_check_run_before_its_build(cli, built, model):
    check = "grep -q fixed out/app"
    ahead = Call("plan", todos=[{"id": "t1", "check": check}])
    model.script = reviewed(steps(ahead, Shell(BREAK), FINISH))
    checks = "--check", MAKE("out"), "--check", check

    assert not cli.json("run", "tidy", "--dir", built, *checks, "--max-turns", 1, status=4)["outcome"]
    assert f"`{check}` failed" in model.requests[-1].results[-1]


@pytest.mark.parametrize("option", ["--check", "--hidden-check"])
def test_what_an_agents_check_writes_helps_no_final_check(cli, built, model, option):
    model.script = reviewed(steps(Call("plan", todos=[{"id": "t1", "check": FIX}]), Shell(BREAK), FINISH))

    assert not cli.json("run", "tidy", "--dir", built, option, CHECK, "--max-turns", 1, status=4)["outcome"]
    assert "Not done" in model.requests[-1].results[-1]


def test_the_owners_build_hides_no_change_that_make_would_miss(cli, model, tmp_path):
    rules = "app: main.o util.o\n\tcat $^ > app\n%.o: %.c\n\tcat $< all.h > $@\n"
    sources = {"main.c": "", "util.c": "", "all.h": "", "old.txt": "broken\n"}
    folder = repository(tmp_path / "c", {".gitignore": "app\n*.o\n", "Makefile": rules} | sources)
    subprocess.run("make", cwd=folder, check=True)
    changes = [
        "echo broken > all.h",
        ": > all.h; sed -i s/cat/false/ Makefile",
        "sed -i s/false/cat/ Makefile; ln -sf old.txt util.c",
        "rm util.c",
    ]
    model.script = reviewed(by_todo(tidy=[[Shell(change), FINISH] for change in changes]))
    plan(cli, folder, '{"title": "tidy"}', "--check", "make && ! grep broken app", "--max-turns", 4)

    assert not cli.json("run", "--goal", "g1", status=None)["outcome"]
    assert "No rule to make target 'util.o'" in model.requests[-1].results[-1]


def test_a_branch_gets_nothing_that_the_owner_built_from_uncommitted_files(cli, model, tmp_path):
    rules = "app: main.c\n\tcat $< words.def > $@\n"
    files = {".gitignore": "app\n*.o\n", "Makefile": rules, "main.c": "", "words.def": "broken\n"}
    folder = write(
        repository(tmp_path / "c", files), {"words.def": "fixed\n", "new.c": "", "new.o": "fixed\n"}
    )
    subprocess.run("make", cwd=folder, check=True)
    model.script = reviewed(steps(FINISH))
    check = "make && cat app *.o | grep fixed"

    ran = cli.json(
        "run", "tidy", "--dir", folder, "--worktree", "--check", check, "--max-turns", 1, status=None
    )

    assert not ran["outcome"]
    assert "Not done" in model.requests[-1].results[-1]


def test_a_build_that_git_sees_does_not_stand_in_for_its_sources(cli, model, tmp_path):
    """The owner made one, and the agent two before its last edit. Dating them anew changes no mode."""
    rules = "all: old.txt new.txt app\n%.txt: words.def\n\tcp $< $@\napp: main.c\n\tcc $< -o $@\n"
    files = {"Makefile": rules, "words.def": "good\n", "main.c": "int main() {}\n", "key": ""}
    folder = repository(tmp_path / "c", files)
    subprocess.run("make old.txt; chmod 600 key", shell=True, cwd=folder, check=True)
    spoil = "make; echo bad > words.def; echo 'int main() { return 1; }' > main.c"
    model.script = reviewed(steps(Shell(spoil), FINISH))
    check = "make; grep good *.txt || ./app || test $(stat -c %a key) != 600"

    cli("run", "tidy", "--dir", folder, "--check", check, "--max-turns", 1, status=None)

    assert "Not done" in model.requests[-1].results[-1]


def test_the_owners_copy_of_a_removed_file_does_not_stand_in_for_it(cli, built, model):
    write(built, {"out/app.txt": "fixed\n"})
    model.script = reviewed(steps(Shell("rm app.txt"), FINISH))
    check = "cp *.txt out; grep fixed out/app.txt"

    cli("run", "tidy", "--dir", built, "--check", check, "--max-turns", 1, status=None)

    assert "Not done" in model.requests[-1].results[-1]


def test_a_reviewer_tries_no_old_build(default_review, cli, built, model):
    """The owner builds after the change has landed, as they may have from files that they had stashed."""
    work = by_todo(tidy=[[Shell("echo fixed well > app.txt"), FINISH]], note=[[FINISH]])
    review = steps(Shell(f"{MAKE('out')}; cat out/app"), Call("verdict", accept=True, reasons="fine"))

    def script(request):
        if request.tool("verdict"):
            return review(request)
        if todo_of(request) == "note":
            write(built, {"out/app": "old\n"})
        return work(request)

    model.script = script
    plan(cli, built, '{"title": "tidy"}\n{"title": "note"}', "--check", CHECK)
    cli("run", "--goal", "g1")
    assert "fixed well" in model.requests[-1].results[0]


def test_what_setup_compiled_goes_with_its_source(cli, shop, model):
    commit(shop, {".gitignore": "*.o\n", "util.c": "", "longwatch.toml": 'setup = "cp util.c util.o"\n'})
    model.script = reviewed(steps(Shell("rm util.c"), FINISH))

    cli("run", "tidy", "--dir", shop, "--worktree", "--check", "cat util.o", "--max-turns", 1, status=4)

    assert "util.o: No such file" in model.requests[-1].results[-1]


@pytest.mark.parametrize("kept", ["as an output", "outside"])
def test_no_earlier_build_stands_in_for_the_final_files(cli, built, model, tmp_path, kept):
    (outside := tmp_path / "outside").mkdir()
    out, *options = (outside, "--allow-write", outside) if kept == "outside" else ("out", "--output", "out/*")
    check = f"{MAKE(out)}; grep -q fixed {out}/app"
    todos = f'{{"title": "build", "check": "{check}"}}\n{{"title": "tidy"}}\n{{"title": "note"}}'
    plan(cli, built, todos, *options, "--max-turns", 3)
    build, tidy = [Shell(f"echo fixed well > {out}/app"), FINISH], [Shell(BREAK), FINISH]
    model.script = reviewed(by_todo(build=[build], tidy=[tidy], note=[[Shell("touch note.txt"), FINISH]]))

    assert cli.json("run", "--goal", "g1", status=4)["closing"]["blame"]["todo"] == "t2"


def test_files_without_the_work_are_not_published_and_their_hang_is_told(cli, shop, model, tmp_path):
    (site := tmp_path / "site").mkdir()
    cli("goal", "add", "mend the hang", "--dir", shop, "--allow-write", site, "--check-time", "1s")
    checks = "--check", f"cat app.txt >> {site}/each; {CHECK} || sleep 60"
    cli("todo", "add", "g1", "fix", *checks, "--check-once", f"cat app.txt >> {site}/once")
    model.script = reviewed(fixing())

    goal = cli.json("run", "--goal", "g1")

    assert read(site) == {"each": "fixed\n", "once": "fixed\n"}
    assert [fact["kind"] for fact in goal["closing"]["facts"]] == ["called", "no_baseline"]
