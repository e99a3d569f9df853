"""A new terminal opens in the home folder, which is no project."""

from pathlib import Path

from tests.support.goals import CHECK, fixing
from tests.support.repositories import git


def test_no_agent_gets_to_write_the_whole_home(cli, model):
    for words in (["run", "tidy up"], ["goal", "add", "tidy up", "--dir", "/"], ["chat", "hi", "--write"]):
        assert cli.json(*words, cwd=Path.home(), status=1)["error"]["code"] == "not_a_project"
    assert model.requests == []

    assert cli.json("chat", "hi", cwd=Path.home())["state"] == "completed"
    refused = cli.json("chat", "hi", "--conversation", "c1", "--write", status=1)
    assert refused["error"]["code"] == "not_a_project"


def test_longwatchs_own_folders_inside_a_project_stay_out_of_its_changes(cli, shop, model):
    model.script = fixing()
    env = {"LONGWATCH_HOME": shop / "state"}

    goal = cli.json("run", "fix the app", "--dir", shop, "--check", CHECK, env=env)

    assert [file["path"] for file in goal["files"]["changed"]] == ["app.txt"]
    assert [file["path"] for file in cli.json("goal", "undo", "g1", env=env)["reverted"]] == ["app.txt"]
    assert git(shop, "status", "--short") == ""
