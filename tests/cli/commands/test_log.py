"""`log` tells a person the story, keeps the rest for --verbose, and gives programs every event."""

from longwatch.testing.model import Call, Say, Shell
from tests.support.goals import CHECK, FIX, steps


def told(cli, *words):
    return [line[34:] or line for line in cli("log", *words).stdout.splitlines()]


def test_the_story_of_a_goal_then_a_turns_steps_then_everything(cli, shop, model):
    early, done = Call("finish", summary="surely fine"), Call("finish", summary="fixed it")
    model.script = steps(Shell("echo oops; exit 3"), early, Shell(FIX), done, Say("Bye."))
    cli("run", "fix the app", "--dir", shop, "--check", CHECK)

    story = told(cli, "g1")
    assert story[0] == "goal g1: fix the app"
    assert story[-3:] == ["the agent said done: fixed it", "t1 is done", "g1 is done and verified"]
    assert any("refused" in line for line in story) and "oops" not in str(story)
    assert told(cli, "g1", "--limit", 2) == ["… add --all for what came earlier", *story[-2:]]
    assert told(cli, "g1", "--limit", 2, "--after", 0)[:2] == story[:2]

    turn = told(cli, "u2")
    assert turn[0] == "  $ echo oops; exit 3" and turn[1].startswith("    exit status 3")
    everything = told(cli, "--verbose", "--all")
    assert "    │ oops" in everything and any(line.startswith("turn usage: tokens") for line in everything)
    assert not set("{}[]=") & set("".join(everything))

    listed = cli.json("log", "--all")
    assert listed == cli.json("log", "--all", "--verbose") and len(listed["items"]) == listed["total"]
