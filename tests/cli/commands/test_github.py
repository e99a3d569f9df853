"""`demo github`, and what `doctor` says of GitHub."""

import asyncio
import os
from pathlib import Path

from longwatch.core.base.model import Workspace
from longwatch.github.inspection import inspect
from longwatch.github.site import Site
from longwatch.settings import load_settings
from tests.support.repositories import git


def findings(forge, token=None):
    async def look():
        async with Site(forge.home, forge.store, load_settings(forge.home)) as site:
            return await inspect(site, forge.shop)

    if token is not None:
        os.environ["GH_TOKEN"] = token
    found = asyncio.run(look())
    assert not token or token not in str(found)
    return {level: "\n".join(text for each, text in found if each == level) for level in dict(found)}


def test_the_demo_goes_from_a_labelled_issue_to_a_merge(cli, home):
    played = cli("demo", "github", "--json")

    pull, body = played.json["pull"], played.json["body"]
    assert [line["sender"] for line in played.json["lines"]] == [
        *("customer", "owner", "longwatch", "longwatch", "CI", "longwatch", "CI"),
        *("stranger", "reviewer", "longwatch", "owner", "longwatch"),
    ]
    assert (pull["state"], pull["round"]) == ("merged", 3) and f"passed on {pull['head']}" in body
    for words in ("| ### Regression proof", "words were in 0 of", "pushed 3 times", "checkout: main.)"):
        assert words in played.stderr
    assert not home.database.exists()


def test_doctor_names_what_an_added_repository_lacks_and_changes_nothing(forge, hub, cli):
    forge.watch(label="help wanted")
    forge.store.write(lambda tx: tx.update(tx.first(Workspace, "TRUE"), checks=()))
    Path.home().joinpath(".gitconfig").unlink()  # so git has only the token
    forge.repo.private = True
    token = hub.add_token("owner", permissions={"pull_requests": "write"})

    report = cli("doctor", env={"GH_TOKEN": token}, status=1)

    problems = "\n".join(line for line in report.stdout.splitlines() if line.startswith("PROBLEM github"))
    for name in ("Contents", "Issues", "Actions", "Commit statuses"):
        assert f"lacks the permission {name};" in problems
    assert "git could not reach" in problems and "Pull requests" not in problems
    for words in ("no label `help wanted`", "has no checks", "run `longwatch serve`"):
        assert words in report.stdout
    assert token not in report.stdout + report.stderr

    reads = dict.fromkeys(["contents", "issues", "pull_requests", "actions", "statuses"], "read")
    assert "write access to Contents" in findings(forge, hub.add_token("owner", permissions=reads))["problem"]
    forge.repo.private = False
    forge.repo.labels.add("Help Wanted")
    found = findings(forge, hub.add_token("owner", scopes=()))
    assert "scope `repo`" in found["problem"] and "scope `workflow`" in found["note"]
    found = findings(forge, hub.add_token("owner"))
    assert "git may fetch and push" in found["ok"] and "problem" not in found and "label" not in found["note"]
    assert "you may not push" in findings(forge, hub.add_token("visitor"))["problem"]
    assert "refused the token" in findings(forge, "ghp_revoked")["problem"]
    assert "no GitHub token" in findings(forge, "")["problem"]
    assert not (hub.writes or hub.calls_to("push"))


def test_doctor_fails_nobody_who_does_not_use_github_and_calls_it_only_with_a_remote_and_a_token(
    forge, hub, hub_token
):
    assert findings(forge, "") == {}
    git(forge.shop, "remote", "set-url", "origin", "localhost:owner/shop")  # as an ssh alias is written
    assert findings(forge, hub_token) == {} and not hub.calls

    git(forge.shop, "remote", "set-url", "origin", forge.repo.clone_url)
    assert findings(forge, hub_token).keys() == {"ok"}
    assert findings(forge, "ghp_revoked").keys() == {"note"}
