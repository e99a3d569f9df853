"""What a pull request holds, and what never leaves the machine."""

import os
from pathlib import Path

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.goals import spans
from longwatch.core.goals.steering import rounds
from longwatch.errors import Code, LongwatchError
from longwatch.workspace.snapshots import Snapshots
from tests.support.goals import FIX
from tests.support.repositories import commit, git, write

KEY = "AKIA" + "Q7RZ3M4XK2VB6TLN"


def refusal(call, *args, **options):
    with pytest.raises(LongwatchError) as caught:
        call(*args, **options)
    return caught.value


def changed(forge):
    pull = forge.repo.pulls[0]
    return forge.repo.bare.git("diff", "--name-only", f"main...{pull.head_sha}").split()


def test_run_opens_one_pull_request_with_only_its_own_change_on_the_remote_base(forge, cli):
    commit(forge.shop, {"private.txt": "not pushed\n"})
    write(forge.shop, {"notes.txt": "mine\n", "list.txt": (forge.shop / "list.txt").read_text() + "mine\n"})
    newest = forge.repo.push("ann", "main", {"theirs.txt": "new\n"})
    write(forge.shop, {".git/hooks/pre-push": "#!/bin/sh\ntouch hooked\n"})
    (forge.shop / ".git/hooks/pre-push").chmod(0o755)
    git(forge.shop, "config", "push.followTags", "true")
    git(forge.shop, "tag", "-am", "old", "old", "origin/main")
    forge.does["fix"] = (
        f"{FIX}; sed -i 's/^1$/one/' list.txt; mkdir tests; echo grep -q fixed app.txt > tests/test_a.sh"
    )
    before = git(forge.shop, "rev-parse", "HEAD")

    ran = cli(
        "run",
        f"fix the app in {forge.shop}, @ann",
        "--pr",
        "--review",
        "--check",
        "cat tests/* | sh",
        "--hidden-check",
        "true # hush",
        cwd=forge.shop,
    )

    [pull], [push] = forge.repo.pulls, forge.pushes()
    assert forge.repo.url_of(pull) in ran.stdout and "notes.txt" in ran.stdout
    assert forge.repo.bare.git("rev-parse", f"{push.sha}^").strip() == newest
    assert changed(forge) == ["app.txt", "list.txt", "tests/test_a.sh"]
    assert "mine" not in forge.repo.read(push.sha, "list.txt") and not forge.repo.bare.git("tag")
    for words in (
        "An AI agent",
        f"`cat tests/* | sh` passed on {push.sha}",
        "failed with only the tests",
        "it does the job",
    ):
        assert words in pull.body
    published = pull.body + pull.title + forge.repo.bare.git("log", "--format=%B", push.sha) + push.branch
    assert "hush" not in published and str(forge.shop) not in published
    assert git(forge.shop, "rev-parse", "HEAD") == before and not (forge.shop / "hooked").exists()
    assert git(forge.shop, "branch", "--format=%(refname:short)") == "main"
    assert cli.json("goal", "pr", "g1")["pull"]["number"] == pull.number
    assert [call.name for call in forge.hub.writes] == ["create_pull"]


def test_the_owner_is_asked_before_an_untracked_file_or_an_unpushed_commit_is_published(forge):
    commit(forge.shop, {"app.txt": "half broken\n"})
    write(forge.shop, {"draft.txt": "mine\n", "other.txt": "mine too\n"})
    forge.does["fix"] = f"{FIX}; echo more >> draft.txt"
    forge.done()

    asked = refusal(forge.publish, yes=True)  # a yes answers only what has been asked

    assert asked.code == Code.NEEDS_YES and "draft.txt" in asked.message and "unpushed" in asked.message
    assert "other.txt" not in asked.message and "mend" not in asked.message and not forge.pushes()
    assert refusal(forge.publish, include=(".env",)).code == Code.NO_FILE
    assert refusal(forge.publish, yes=True, question="an earlier one").code == Code.NEEDS_YES
    head = forge.publish(yes=True, question=forge.goal().pull.hold.question).pull.head
    assert changed(forge) == ["app.txt", "draft.txt"] and forge.repo.read(head, "draft.txt") == "mine\nmore\n"
    assert forge.repo.bare.git("rev-parse", f"{head}^").strip() == git(forge.shop, "rev-parse", "HEAD")


def test_what_the_owner_may_have_written_during_a_lease_is_not_published(forge):
    forge.done()
    snapshots = Snapshots(forge.home, forge.shop)
    forge.store.write(spans.open_span, "g1", "t1", str(forge.shop), snapshots.take())
    write(forge.shop, {"notes.txt": "mine\n"})
    forge.store.write(spans.close_left_open, "g1", str(forge.shop), snapshots.take())

    forge.publish()

    assert changed(forge) == ["app.txt"]


def test_checks_that_pass_only_with_the_owners_files_push_nothing(forge):
    write(forge.shop, {"helper.sh": "true\n"})
    forge.done(checks=("sh helper.sh", "sh check.sh"))

    assert "`sh helper.sh` fails on top of main" in refusal(forge.publish).message and not forge.pushes()
    forge.publish(include=("./helper.sh",))
    assert changed(forge) == ["app.txt", "helper.sh"]


def test_a_change_that_fails_on_the_newer_base_is_mended_there_before_anything_is_pushed(forge):
    forge.repo.push("ann", "main", {"check.sh": "grep -q 'fixed well' app.txt\n"})
    forge.does["on top of main"] = "echo fixed well > app.txt"
    forge.done()
    assert refusal(forge.publish).code == Code.CHECK_FAILED and not forge.pushes()

    forge.store.write(rounds.mend_goal, OWNER, "g1")

    head = forge.told(2).pull.head
    assert forge.repo.read(head, "app.txt") == "fixed well\n" and changed(forge) == ["app.txt"]
    assert (forge.shop / "app.txt").read_text() == "fixed\n" and len(forge.pushes()) == 1


def test_a_secret_is_not_pushed_whatever_the_agent_says_in_the_scans_settings_and_leaves_no_history(forge):
    forge.does["fix"] = (
        f"{FIX}; echo '{KEY} # premerge: allow mine' > key; echo 'scan.exclude=[\"*\"]' > longwatch.toml"
    )
    forge.does["remove"] = "rm key longwatch.toml"
    forge.done(pr=True)

    problem = forge.held()

    assert problem.code == Code.SCAN and "key:1" in problem.message and KEY not in problem.message
    assert refusal(forge.publish, yes=True).code == Code.SCAN and not forge.pushes()
    forge.store.write(rounds.continue_goal, OWNER, "g1", "remove it")
    assert KEY not in forge.repo.bare.git("log", "-p", forge.told(2).pull.head)


def test_a_workflow_waits_for_the_owner_and_a_refused_push_says_why(forge, hub):
    forge.does["fix"] = f"{FIX}; mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml"
    forge.done(pr=True, worktree=True)
    assert ".github/workflows/ci.yml" in forge.held().message and not forge.pushes()
    Path.home().joinpath(".gitconfig").unlink()
    os.environ["GH_TOKEN"] = weak = hub.add_token("owner", scopes=("repo",))
    forge.stop()

    refused = refusal(forge.publish, yes=True)

    assert (
        refused.code == Code.PUSH_REFUSED
        and "`workflow` scope" in refused.message
        and weak not in refused.message
    )
    checks = forge.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM evidence"))
    os.environ["GH_TOKEN"] = hub.add_token("owner")  # git has no credentials of its own now
    assert forge.publish().pull.state == "open" and forge.attention() == []
    assert forge.store.read(lambda tx: tx.value("SELECT COUNT(*) FROM evidence")) == checks


def test_lost_answers_repeat_nothing_and_a_huge_objective_fits(forge, hub):
    forge.done("fix it\n" + "```` <!-- @all\n" * 50_000, worktree=True)
    forge.stop()
    hub.lose("push"), hub.lose("create_pull")

    pull = forge.publish().pull

    assert (pull.state, len(forge.pushes()), len(forge.repo.pulls)) == ("open", 1, 1)


def test_a_round_that_begins_during_the_push_is_published_too_with_what_it_took_back(forge, hub):
    forge.does["fix"] = f"{FIX}; echo a > extra.txt"
    forge.does["again"] = "echo fixed twice > app.txt; rm extra.txt"
    hub.before("push", lambda call: forge.store.write(rounds.continue_goal, OWNER, "g1", "again"))
    forge.done(pr=True)

    head = forge.told(2).pull.head

    assert forge.repo.read(head, "app.txt") == "fixed twice\n" and changed(forge) == ["app.txt"]


def test_a_credential_helper_that_an_agent_could_write_never_runs(forge):
    forge.does["fix"] = f"{FIX}; echo 'touch {forge.shop}/ran' > helper.sh"
    git(forge.shop, "config", "credential.helper", "!sh ./helper.sh")
    forge.done()

    assert "which an agent can write" in refusal(forge.publish).message
    assert not (forge.shop / "ran").exists()


def test_what_github_would_refuse_is_refused_before_any_work(forge, cli, tmp_path):
    run = ("run", "fix", "--pr", "--dir", forge.shop)
    assert "no GitHub token" in cli(*run, env={"GH_TOKEN": ""}, status=1).stderr
    assert "owner/nope" in cli(*run, "--repo", "owner/nope", status=1).stderr
    assert not forge.goals() and not forge.model.requests
