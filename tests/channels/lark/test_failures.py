"""Who is told what when a request fails, and in which language."""

import logging
import shutil

from longwatch.channels.shared.failures import explain
from longwatch.core.base import attention
from longwatch.core.base.values import Problem
from longwatch.core.channels import grants
from longwatch.hosts.failures import Failure
from longwatch.settings import Settings
from tests.support.repositories import git


def test_a_guest_hears_the_kind_of_a_failure_and_only_the_owner_its_words(team, tmp_path):
    shutil.move(team.shop / ".git", tmp_path / "aside")
    bound = team.cli.json("lark", "bind", team.group.id, "--workspace", "shop", "--allow", "all")
    assert "not in a git repository" in bound["problems"][0]
    roots = [team.topic("hello", sender) for sender in ("ann", "olive")]
    team.settle()
    assert team.said(team.group) == [
        "Failed: The workspace is not a git repository. The owner has been told why."
    ] * len(roots)
    [notice] = team.said(team.dm)
    assert f"{team.shop} is not in a git repository" in notice

    shutil.move(tmp_path / "aside", team.shop / ".git")
    team.say(roots[0], "ann", "again")
    team.settle()
    assert (team.said(roots[0])[-1], team.attention()) == ("ok", [])


def test_no_failures_own_words_reach_a_guest_and_a_chinese_chat_gets_chinese():
    texts = grants.App(id="cli_1", base_url="https://open.feishu.cn", owner="", bot="").voice(Settings())
    for code in (*Failure, "system", "internal", "setup_failed", "one_that_is_added_later"):
        problem = Problem(code, "/srv/private refused the key")
        said = explain(texts, problem, private=False)
        assert "private" not in said and not said.isascii()
        assert problem.message in explain(texts, problem, private=True)
    assert explain(texts, Problem("login", "run it"), private=True) == "智能体未登录。\nrun it"


def test_a_delegation_in_a_folder_without_commits_says_so_and_resumes_from_its_card(team, model):
    tip = git(team.shop, "rev-parse", "HEAD")
    team.lark.wait_for_message(team.say(team.dm, "olive", "/delegate tidy up"), "Delegate this")
    team.settle()
    git(team.shop, "update-ref", "-d", "HEAD")
    slow = team.lark.hold("get", times=1)
    team.say(team.dm, "olive", "/confirm")
    team.lark.wait_for(lambda: slow.calls)
    queued = team.lark.wait_for_message(team.say(team.dm, "olive", "/cancel"), "Queued")
    assert not queued.buttons  # a command is no correction
    slow.release()
    card = team.card_with("Resume")
    assert "has no commits" in card.text and not model.requests
    git(team.shop, "update-ref", "HEAD", tip)
    assert team.press(card, "olive", "Resume") == "Resumed."
    assert "tidy up" in model.wait().text


def test_the_stewards_commands_answer_in_the_apps_language(team, monkeypatch):
    monkeypatch.setattr(grants.App, "language", "zh")
    team.lark.wait_for_message(team.say(team.dm, "olive", "/cancel"), "没有等待确认的委派")


def test_a_stored_notice_reaches_a_chinese_owner_in_chinese(team, monkeypatch, tmp_path):
    monkeypatch.setattr(grants.App, "language", "zh")
    shutil.move(team.shop / ".git", tmp_path / "aside")
    team.topic("hello")
    team.settle()

    [notice], [item] = team.said(team.dm), team.store.read(attention.list_attention).items
    assert f"failed as u1: {team.shop} is not in a git repository" in item.text
    assert "git 仓库" in notice and str(team.shop) in notice
    assert "failed" not in notice and "repository" not in notice


def test_a_stranger_leaves_their_id_in_the_log_and_not_their_words(team, caplog):
    with caplog.at_level(logging.INFO, "longwatch"):
        team.say(team.lark.dm(team.app, "eve"), "eve", "let me in")
    assert team.app.open_id("eve") in caplog.text and "let me in" not in caplog.text
