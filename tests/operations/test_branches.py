"""Goals and chats on a branch, in projects with submodules, large files and a history of their own."""

from longwatch.testing.model import Call, Say, Shell
from tests.support.goals import CHECK, FIX, fixing, prompts, steps
from tests.support.repositories import commit, git, read, repository, write

FINISH = Call("finish", summary="The app said it was broken.")


def test_many_turns_leave_one_commit_that_explains_itself(cli, shop, model):
    def script(request):
        turn = len(prompts(model))
        return steps(Shell(f"echo {turn} >> notes"), *([Shell(FIX), FINISH] if turn == 3 else []))(request)

    model.script = script
    cli("run", "Fix the app", "--dir", shop, "--check", CHECK, "--worktree")
    log = git(shop, "log", "--format=%an: %B", "main..longwatch/g1")
    assert log.startswith("Test: Fix the app\n\nThe app said it was broken.\n\nAssisted-by: codex")
    assert log.count("Test:") == 1


def test_a_goal_starts_at_its_base_and_is_applied_only_on_top_of_that(cli, shop, model):
    git(shop, "switch", "-c", "release")
    commit(shop, {"version": "1"})
    git(shop, "switch", "main")
    add = ("Fix the app", "--dir", shop, "--check", f"test -f version && {CHECK}", "--base")
    assert cli.json("goal", "add", *add, "nope", status=1)["error"]["code"] == "unknown_base"
    assert (
        cli.json("schedule", "add", "--every", "1h", *add, "nope", status=1)["error"]["code"]
        == "unknown_base"
    )
    model.script = fixing()
    assert cli.json("run", *add, "release")["outcome"] == "verified"
    assert cli.json("goal", "apply", "g1", status=1)["error"]["code"] == "other_base"
    git(shop, "switch", "release")
    commit(shop, {"later": ""})
    assert cli.json("goal", "apply", "g1", "--squash")["applied"] == ["app.txt"]
    assert git(shop, "log", "--format=%s").splitlines() == ["Fix the app", "Change", "Change", "Start"]


def test_an_agent_has_submodules_and_large_files_and_is_told_what_it_lacks(cli, shop, model, tmp_path):
    git(shop, "submodule", "add", str(repository(tmp_path / "lib", {"lib.sh": "true\n"})), "vendor/lib")
    git(shop, "lfs", "install", "--local", "--skip-repo")
    commit(shop, {".gitattributes": "*.bin filter=lfs -text\n", "data.bin": "real", "far.bin": "far"})
    next(file for file in shop.glob(".git/lfs/objects/*/*/*") if file.read_text() == "far").unlink()
    look = Shell(
        "head -c 50000 /dev/urandom > new.bin; echo more >> data.bin; cat data.bin; git status --short"
    )
    edit, restore = (Shell(f"echo {text} > vendor/lib/lib.sh") for text in ("false", "true"))
    model.script = steps(look, edit, FINISH, restore, FINISH)
    check = ". vendor/lib/lib.sh && test -f new.bin"
    ran = cli("run", "Add data", "--dir", shop, "--check", check, "--worktree")

    assert "lacks the content of far.bin" in ran.stdout + ran.stderr and "verified" in ran.stdout
    assert "- far.bin" in prompts(model)[0].prompt
    seen, _, refusal, *_ = max((request.results for request in model.requests), key=len)
    assert "realmore" in seen and "M data.bin" in seen and "?? new.bin" in seen
    assert "inside a submodule: vendor/lib/lib.sh" in refusal
    assert cli.json("goal", "apply", "g1")["applied"] == ["data.bin", "new.bin"]
    assert git(shop, "show", "HEAD:new.bin").startswith("version https://git-lfs")
    assert (shop / "new.bin").stat().st_size == 50_000


def test_a_chats_branch_is_shown_and_applied_in_the_terminal_and_over_http(cli, shop, model, service):
    api = service.owner
    chat = api.post("/conversations", dir=str(shop), write=True)["id"]
    assert cli.json("conversation", "diff", chat, status=1)["error"]["code"] == "no_branch"

    def ask(text, command):
        model.script = lambda request: Say("It is done.") if request.results else Shell(command)
        api.get(f"/turns/{api.post(f'/conversations/{chat}/messages', text=text)['id']}", wait=60)

    ask("Fix the app", FIX)
    assert "+fixed" in cli("conversation", "diff", chat).stdout
    assert cli("conversation", "apply", chat).stdout == "updated app.txt\n"
    assert git(shop, "log", "-1", "--format=%B").startswith(
        "Fix the app\n\nIt is done.\n\nAssisted-by: codex"
    )

    ask("Add notes", "echo 1 > notes")
    write(shop, {"draft": "mine"})
    assert api.get(f"/conversations/{chat}/diff")["files"] == [{"path": "notes", "status": "added"}]
    service.worker().post(f"/conversations/{chat}/apply", status=403)
    assert api.post(f"/conversations/{chat}/apply", squash=True)["applied"] == ["notes"]
    assert (read(shop)["notes"], read(shop)["draft"]) == ("1\n", "mine")
