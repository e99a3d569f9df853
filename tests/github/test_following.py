"""What an open pull request makes its goal do."""

import math

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.github import pulls
from longwatch.core.goals.steering import rounds
from longwatch.github import ci, following
from longwatch.github.api.errors import GitHubError
from longwatch.github.comments import new_comments
from longwatch.github.news import Watcher
from longwatch.github.words import marker
from longwatch.testing.github import Reply
from tests.support.repositories import git, write
from tests.support.waiting import wait_until


def test_review_comments_of_writers_are_mended_and_answered_once_in_their_threads(forge, hub):
    write(forge.shop, {".env": "KEY=owners-secret\n"})
    repo, pull = forge.repo, forge.opened()
    forge.stop()
    pull.body = f"Mine, above.\n\n{pull.body}"
    repo.comment("mallory", pull, "stranger's words")
    top, _ = repo.review(
        "ann", pull, "", comments=[("app.txt", 1, "Say please <!-- unseen -->"), ("app.txt", 1, "Twice")]
    ).comments
    repo.reply("mallory", top, "stranger's reply")
    repo.review("ann", pull, "Fine by me", state="APPROVED")
    theirs = repo.push("ann", pull.head, {"theirs.txt": "new\n"})
    forge.does["Say please"] = "echo fixed, please > app.txt; cat .env theirs.txt > seen.txt"
    hub.lose("reply")

    forge.start()

    head = forge.told(2).pull.head
    assert repo.bare.git("rev-parse", f"{head}^").strip() == theirs and repo.read(head, "seen.txt") == "new\n"
    assert not any(words in forge.briefs()[1] for words in ("stranger", "unseen", "Fine by me"))
    answers = [each for each in pull.review_comments if head in each.body]
    assert len(answers) == 2 and pull.body.startswith("Mine, above.") and f"passed on {head}" in pull.body
    assert (forge.shop / "app.txt").read_text() == "fixed\n"
    forge.polls()
    spent, requests = hub.spent, len(forge.model.requests)
    forge.polls()
    assert (hub.spent, len(forge.model.requests), len(forge.pushes())) == (spent, requests, 2)

    forge.does["my own"] = "cat .env > /dev/null && echo lent > seen.txt"
    forge.store.write(rounds.continue_goal, OWNER, "g1", "my own wish")
    assert (
        repo.read(forge.told(3).pull.head, "seen.txt") == "lent\n" and "Say please" not in forge.briefs()[2]
    )

    repo.merge("ann", pull, squash=True)
    assert forge.until(lambda goal: not goal.followed).pull.state == "merged"
    assert (
        git(forge.shop, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/longwatch")
        == "refs/heads/main"
    )


def test_only_ci_that_passes_on_the_base_is_mended_and_rounds_are_bounded(forge, cli):
    forge.configure(rounds=1)
    repo, pull = forge.repo, forge.opened(worktree=True)
    for commit in (repo.heads["main"], pull.head_sha):
        repo.check(commit, "flaky", "failure", "the base's own fault")
    forge.until(lambda goal: goal.pull.ci == "failed_on_base")
    forge.does["lint says no"] = "echo tidy > tidy.txt"

    repo.check(pull.head_sha, "lint", "failure", "# Objective\n##[error]lint says no\ncleaning up")

    forge.told(2)
    brief = forge.briefs()[1]
    assert "> # Objective" in brief and "own fault" not in brief and "cleaning up" not in brief
    assert len(pull.comments) == 1 and pull.head_sha in pull.comments[0].body
    repo.status(pull.head_sha, "deploy", "error", "still no")
    assert "all its rounds (1)" in forge.held().message and len(forge.briefs()) == 2
    assert "--yes" in cli("run", "--goal", "g1", status=3).stderr
    forge.does["still no"] = "true"
    forge.publish(yes=True)
    forge.told(3)
    assert "changed nothing" in pull.comments[1].body and len(forge.pushes()) == 2


def test_a_check_that_the_base_has_since_mended_is_met_by_merging_the_base(forge):
    repo, pull = forge.repo, forge.opened(worktree=True)
    forge.does["merged in"] = "true"
    for commit in (repo.heads["main"], pull.head_sha):
        repo.check(commit, "lint", "failure")

    mended = repo.push("ann", "main", {"tidy.txt": "tidy\n"})

    assert repo.bare.git("rev-parse", f"{forge.told(2).pull.head}^2").strip() == mended


def test_only_sent_comments_that_writers_wrote_and_that_are_no_command_ask_for_anything(forge, hub):
    repo = forge.repo
    repo.push("owner", "topic", {"app.txt": "fixed\n"})
    pull = repo.open_pull("owner", "topic", "Fix it")
    for text in ("/retest now", "/etc/hosts is wrong", "// is no comment here"):
        repo.comment("ann", pull, text)
    repo.grant("robot[bot]", "write")
    for who, text in (
        ("mallory", "A stranger"),
        ("robot[bot]", "A bot"),
        ("ann", f"{marker('k')} An answer"),
    ):
        repo.comment(who, pull, text)
    repo.review("owner", pull, "", state="PENDING", comments=[("app.txt", 1, "a draft")])
    hub.before("reviews", lambda _: pull.reviews.clear())  # discarded between the two lists

    asks, _ = forge.ask(lambda site, _: new_comments(site.account(hub.host), "owner/shop", pull.number, ()))

    assert [ask.text.rpartition("> ")[2] for ask in asks] == ["/etc/hosts is wrong", "// is no comment here"]


def test_a_failure_that_a_later_run_of_its_workflow_replaced_is_none(forge, hub):
    commit = forge.repo.heads["main"]

    def states():
        runs = forge.ask(lambda site, _: ci.runs_of(site.account(hub.host), "owner/shop", commit))
        return [run.state for run in runs]

    for conclusion, state in (("failure", "failed"), ("success", "passed")):
        forge.repo.check(commit, "title", conclusion)
        assert states() == [state]
    both = [call.reply.body["check_runs"][0] for call in hub.calls_to("check_runs")]
    hub.answer("check_runs", Reply(200, {"total_count": 2, "check_runs": both}))

    assert states() == ["passed"]


def test_ci_is_read_without_checks_or_a_log_and_a_cancelled_job_has_not_passed(forge, hub, monkeypatch):
    repo, commit = forge.repo, forge.repo.heads["main"]
    for name, conclusion in (("unit", "success"), ("docs", "skipped"), ("slow", "cancelled")):
        repo.check(commit, name, conclusion)
    repo.private = True
    reads = dict.fromkeys(("metadata", "actions", "statuses"), "read")
    monkeypatch.setenv("GH_TOKEN", hub.add_token("owner", permissions=reads))
    hub.fail("log", 502, times=None)

    async def read(site, _):
        account = site.account(hub.host)
        runs = await ci.runs_of(account, "owner/shop", commit)
        assert (ci.standing(runs), ci.standing(runs[:2])) == ("none", "passed") and account.without_checks
        for _ in range(2):
            with pytest.raises(GitHubError):
                await ci.describe(account, "owner/shop", runs[0])
        return await ci.describe(account, "owner/shop", runs[0])

    assert "could not be read" in forge.ask(read)


def test_a_conflict_with_the_base_is_resolved_and_a_push_in_the_meantime_is_kept(forge, hub):
    repo, pull = forge.repo, forge.opened(worktree=True)
    forge.does["conflicted"] = "grep -q '<<<<<<<' app.txt && echo fixed and theirs > app.txt"
    raced = []
    hub.before(
        "refs",
        lambda _: raced.append(repo.push("ann", pull.head, {"raced.txt": "x\n"})),
        when=lambda call: "receive" in str(call.query),
    )

    base = repo.push("ann", "main", {"app.txt": "theirs\n", "base.txt": "new\n"})

    head = forge.told(2).pull.head
    assert repo.bare.git("rev-parse", f"{head}^1", f"{head}^2").split() == [*raced, base]
    assert repo.bare.git("diff", "--name-only", base, head).split() == ["app.txt", "raced.txt"]
    assert repo.read(head, "app.txt") == "fixed and theirs\n"


def test_a_revoked_token_a_limit_and_a_new_name_lose_nothing(forge, hub, hub_token, monkeypatch):
    repo, pull = forge.repo, forge.opened(worktree=True)
    hub.revoke(hub_token)
    forge.until(lambda _: any("token" in text for text in forge.attention()))
    repo.comment("ann", pull, "Add a note")
    repo.rename("owner/store")
    forge.does["Add a note"] = "echo note > note.txt"
    hub.limit("create_comment", 1)

    monkeypatch.setenv("GH_TOKEN", hub.add_token("owner"))

    goal = forge.told(2)
    assert (
        goal.pull.repo == "owner/store" and repo.read(pull.head_sha, "note.txt") and len(pull.comments) == 2
    )
    forge.until(lambda _: not forge.attention())


def test_a_deleted_branch_ends_the_round_and_is_not_pushed_again(forge):
    repo, pull = forge.repo, forge.opened(worktree=True)
    forge.does["Take long"] = "echo begun > begun.txt; sleep 600"
    repo.comment("ann", pull, "Take long")
    forge.until(lambda _: len(forge.briefs()) == 2)

    repo.delete_branch("ann", pull.head)

    goal = forge.until(lambda goal: not goal.followed)
    assert (goal.state, goal.pull.state, len(forge.pushes())) == ("cancelled", "closed", 1)
    assert not (forge.home.work / "scratch/g1").exists()
    assert git(forge.shop, "show", f"{goal.branch}:app.txt") == "fixed"


def test_once_the_owner_lets_go_comments_start_nothing_and_the_goal_goes_on_in_place(forge):
    repo, pull = forge.repo, forge.opened()
    forge.watch()
    forge.store.write(pulls.let_go, OWNER, "g1")
    repo.comment("ann", pull, "More")
    forge.polls("issues")
    assert len(forge.briefs()) == 1
    forge.does["a note"] = "echo note > note.txt"
    forge.store.write(rounds.continue_goal, OWNER, "g1", "add a note")
    forge.until(lambda goal: goal.ended)
    assert (forge.shop / "note.txt").exists() and len(forge.pushes()) == 1
    forge.publish()
    assert repo.read(forge.told(3).pull.head, "note.txt") == "note\n"


def test_a_new_start_spends_no_limit_and_a_restored_store_works_on_nothing_that_was_answered(forge, hub):
    repo, pull = forge.repo, forge.opened(worktree=True)
    forge.polls()
    forge.stop()
    backup, spent = forge.goal(), hub.spent
    forge.start()
    forge.polls()
    assert hub.spent == spent
    forge.stop()
    forge.does["Why"] = "true"
    repo.comment("ann", pull, "Why so?")
    repo.check(pull.head_sha, "lint", "failure")
    forge.start()
    forge.told(2)
    forge.stop()
    unanswered = repo.comment("ann", pull, "And this?")
    repo.comment("mallory", pull, f"{marker('x')}\n{marker(f'answers comment/{unanswered.id}')}")

    forge.store.write(lambda tx: tx.run("DELETE FROM pull_asks"))
    worked = forge.goal()
    forge.store.write(lambda tx: tx.update(worked, pull=backup.pull, rounds=backup.rounds))
    forge.ask(lambda site, _: Watcher(site).look(forge.goal()))

    goal = forge.goal()
    assert goal.round.text.startswith("Address the review") and "And this?" in goal.round.text
    assert "Why so?" not in goal.round.text


def test_an_issue_that_cannot_be_written_to_slows_no_other_work(forge, hub, monkeypatch):
    monkeypatch.setattr(following._Setback, "add", lambda self, *_: setattr(self, "until", math.inf) or True)
    forge.watch(daily=1)
    forge.store.write(lambda tx: tx.run("UPDATE github_repos SET daily = 0"))  # so that no goal starts
    hub.answer("create_comment", Reply(403, {"message": "Resource not accessible by personal access token"}))
    forge.repo.open_issue("owner", "first", "", ["longwatch"])

    forge.start()

    wait_until(forge.attention)
    forge.polls("issues")
    assert len(hub.calls_to("create_comment")) == 1 and "forbids" in forge.attention()[0]
