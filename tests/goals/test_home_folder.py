"""A new terminal opens in the home folder, which is no project."""

from pathlib import Path


def test_no_agent_gets_to_write_the_whole_home(cli, model):
    for words in (["run", "tidy up"], ["goal", "add", "tidy up", "--dir", "/"], ["chat", "hi", "--write"]):
        assert cli.json(*words, cwd=Path.home(), status=1)["error"]["code"] == "not_a_project"
    assert model.requests == []

    assert cli.json("chat", "hi", cwd=Path.home())["state"] == "completed"
    refused = cli.json("chat", "hi", "--conversation", "c1", "--write", status=1)
    assert refused["error"]["code"] == "not_a_project"
