"""A stop ends a goal's processes at once, and never waits for its changes to be saved."""

from longwatch.testing.model import Hold, Shell
from longwatch.workspace.git import locked
from tests.support.chats import stubborn
from tests.support.goals import CHECK, steps
from tests.support.waiting import is_running


def test_a_stop_returns_before_a_slow_landing_and_undo_waits_for_it(cli, home, shop, model):
    model.script = steps(Shell("echo new >added; sleep 6060 & sleep 6060 &"), Hold())
    running = cli.start("run", "fix the app", "--dir", shop, "--check", CHECK)
    doomed = stubborn(running)

    with locked(home.layers("g1") / "g1/guard"):  # as long as this is held, nothing lands
        stop = cli.json("stop", "g1")
        assert (stop["result"], bool(stop["ended"])) == ("stopped", True)
        assert not any(map(is_running, doomed)) and not (shop / "added").exists()
        assert "still being saved" in cli("stop", "g1").stdout
        undoing = cli.start("goal", "undo", "g1", "--json")

    assert [file["path"] for file in undoing.wait().json["reverted"]] == ["added"]
    assert not (shop / "added").exists()
    running.wait(status=None)
