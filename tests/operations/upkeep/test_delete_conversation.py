"""Deleting a conversation that has written on a branch, through the installed command."""

from longwatch.testing.model import Say, Shell
from tests.support.repositories import git, repository


def test_its_branch_and_the_files_that_no_branch_has_outlive_it(cli, home, model, service, tmp_path):
    project = repository(tmp_path / "project", {".gitignore": "out.csv\n"})
    model.script = [Shell("echo a > new.txt; echo b > out.csv"), Say("Wrote them.")]
    service.owner.post("/conversations", dir=str(project), write=True)
    service.owner.post("/conversations/c1/messages", text="Write them")
    service.owner.get("/turns/u1", wait=60)

    gone = cli.json("conversation", "delete", "c1")

    assert git(project, "show", f"{gone['branch']}:new.txt").strip() == "a"
    assert [path.read_text() for path in home.work.glob("layers/c1/**/out.csv")] == ["b\n"]
    assert gone["kept"] == [str(home.work / "layers/c1")]
    assert not list(home.work.glob("*/c1/attachments")) and "c1" not in git(project, "worktree", "list")
    assert cli.json("conversation", "list")["total"] == 0
