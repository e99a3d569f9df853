"""The steward's tools, through `chat --steward`, a real service and real Codex."""

import os
from functools import partial

from longwatch.testing.hosts import scripted_host
from longwatch.testing.model import Call, Say, Shell
from tests.support.goals import reviewed, steps
from tests.support.repositories import git
from tests.support.steward import ASK, CHECK, DELEGATE, SUMMARY, Cast, of_steward, of_workers
from tests.support.waiting import wait_until


def test_the_steward_delegates_corrects_stops_and_reports_but_writes_nothing(team, model, cli):
    model.script = cast = Cast()
    other = Call("delegate", workspace="shop", objective="write the changelog", check=CHECK)
    unknown = Call("delegate", workspace="shoq", objective="fix it")
    cast.steward = {
        ASK: steps(Shell(f"touch {team.shop}/mine"), unknown, DELEGATE, DELEGATE, other, Say("Handed over.")),
        "second thoughts": steps(Call("correct", goal="g1", text="keep the API"), Call("stop", goal="G2")),
        "what is going on?": steps(Call("status"), Call("result", goal="g1")),
    }

    def talk(text, *options):
        answer = cli.json("chat", text, *options)
        return answer["conversation"], of_steward(model)[-1]

    conversation, request = talk(ASK, "--steward")
    assert not (team.shop / "mine").exists()
    assert "no workspace 'shoq'; ask the owner which of these is meant: shop" in request.results[1]
    assert request.results[2] == "Delegated as g1 in shop. It is queued."
    assert request.results[3].startswith("That was delegated already. g1")
    assert not request.tool("finish")
    wait_until(lambda: len(of_workers(model)) == 2)

    talk("second thoughts", "--conversation", conversation)
    cast.go.set()
    wait_until(lambda: len([turn for turn in team.turns() if turn.kind == "return"]) == 2)
    assert "keep the API" in of_workers(model)[-1].text

    _, request = talk("what is going on?", "--conversation", conversation)
    assert "g2 (shop) was stopped" in request.prompt
    assert request.prompt.count(SUMMARY) == 1
    assert 'g2 in shop "write the changelog": stopped' in request.results[0]
    assert f"Check passed: `{CHECK}`" in request.results[1]


def test_a_steward_on_claude_code_delegates_to_an_acp_worker(idle_team, model, cli, home, tmp_path):
    acp = scripted_host("acp:opencode", model.url, tmp_path / "acp")
    os.environ.update(acp.env | scripted_host("claude", model.url, tmp_path / "claude").env)
    home.config.write_text(acp.config + '[steward]\nhost = "claude"\n')
    cli("workspace", "set", "shop", "--host", "acp:opencode", *acp.flags)
    cast = Cast()
    model.script = reviewed(cast)  # an ACP worker has the network
    cast.steward[ASK] = steps(Call("status"), DELEGATE)
    cast.go.set()
    idle_team.start()

    original = idle_team.say(idle_team.dm, "olive", ASK)

    assert SUMMARY in idle_team.lark.wait_for_message(original, "is done and verified", timeout=90).text
    assert "shop (acp:opencode;" in of_steward(model)[-1].results[0]
    assert ("messages" in of_steward(model)[0].path, "completions" in of_workers(model)[0].path) == (
        True,
        True,
    )


def test_commands_need_no_model_and_an_ordinary_chat_has_none_of_this(idle_team, model, cli):
    preview = cli.json("chat", "--steward", "/delegate fix the app")
    confirmed = cli.json("chat", "--conversation", preview["conversation"], "/confirm")
    assert "g1 is queued in shop" in confirmed["text"]
    assert "no service is up" in confirmed["text"]
    assert model.requests == []

    cli.json("chat", "--dir", idle_team.shop, "/delegate fix the prices")

    assert not any(map(model.requests[0].tool, ("delegate", "status", "result")))
    assert cli.json("goal", "list")["total"] == 1


def test_the_steward_hands_on_the_outputs_and_the_base_that_the_owner_names(cli, shop, model):
    git(shop, "branch", "release")
    cli("workspace", "add", "shop", shop)
    export = partial(Call, "delegate", workspace="shop", objective="export")
    model.script = steps(export(base="relaese"), export(outputs=["out/*.csv"], base="release"), export())
    cli("chat", "--steward", "export the orders, from the release branch")

    assert "relaese" in model.requests[-1].results[0]
    goals = cli.json("goal", "list")["items"]
    assert [(goal["outputs"], goal["base"]) for goal in goals] == [([], None), (["out/*.csv"], "release")]
