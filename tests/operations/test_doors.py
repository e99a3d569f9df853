"""Every door keeps the same rules. The pages call the HTTP API, and MCP can't add or change a goal."""

from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import to_builtins
from msgspec.structs import replace

from longwatch.core.schedules.schedules import Schedule
from longwatch.operations.confining import confine
from longwatch.runner.chat.steward import delegation_spec
from longwatch.settings import Settings
from longwatch.store.database import open_store
from tests.support.kernel import refusal
from tests.support.repositories import git


def refusals(cli, service, folder, workers):
    """Each door's error code for a goal in this folder."""
    words, body = ("tidy", "--dir", folder, "--workers", workers), {"objective": "tidy", "dir": str(folder)}
    answers = [
        cli.json("run", *words, status=1),
        cli.json("goal", "add", *words, status=1),
        cli.json("schedule", "add", *words, "--every", "1d", status=1),
        service.owner.post("/goals", 400, **body, workers=workers),
        service.owner.post("/schedules", 400, **body, workers=workers, every=86400),
    ]
    return [answer["error"]["code"] for answer in answers]


def test_no_door_takes_a_folder_that_the_work_could_not_use(cli, service, home, tmp_path):
    folder = tmp_path / "plain"
    folder.mkdir()
    service.owner.post("/workspaces", name="plain", dir=str(folder))

    for code in ("no_repository", "no_commits"):
        assert refusals(cli, service, folder, workers=2) == [code] * 5
        added = cli.json("goal", "add", "tidy", "--workspace", "plain", "--worktree", status=1)
        chat = service.owner.post("/conversations", 400, workspace="plain", write=True)
        with closing(open_store(home)) as store:
            delegated = refusal(store.read, delegation_spec, home, Settings(), "plain", "tidy", ())
        assert [added["error"]["code"], chat["error"]["code"], delegated.code] == [code] * 3
        git(folder, "init")

    assert refusals(cli, service, Path.home(), workers=1) == ["not_a_project"] * 5
    assert [service.owner.get(f"/{kind}")["total"] for kind in ("goals", "schedules")] == [0, 0]


def test_every_door_refuses_options_that_do_not_go_together(cli, service, project):
    for words in (("chat", "hi", "--steward"), ("schedule", "add", "tidy")):
        assert cli.json(*words, "--dir", project, status=2)["error"]["code"] == "usage"
    chat = service.owner.post("/conversations", 400, steward=True, dir=str(project))
    schedule = service.owner.post("/schedules", 400, objective="tidy", dir=str(project))

    assert (chat["error"]["code"], schedule["error"]["code"]) == ("steward", "no_times")
    assert [service.owner.get(f"/{kind}")["total"] for kind in ("conversations", "schedules")] == [0, 0]


def test_every_door_stores_and_changes_a_goal_alike(cli, service, project):
    def options(goal):
        return {name: value for name, value in goal.items() if name not in ("id", "number", "created")}

    words = ("--check", "true", "--protect", "*.lock", "--review-model", "wise", "--max-turns", 7)
    body = {"checks": ["true"], "protect": ["*.lock"], "review_model": "wise", "max_turns": 7}
    typed = cli.json("goal", "add", "tidy", "--dir", project, "--worktree", "--paused", *words)
    sent = service.owner.post("/goals", objective="tidy", dir=str(project), paused=True, **body)
    assert options(typed) == options(sent)
    assert (sent["checks"], sent["protect"], sent["review"]) == (["true"], ["*.lock"], True)

    typed = cli.json("goal", "edit", "g1", "--network")
    assert options(typed) == options(service.owner.patch("/goals/g2", network=True))
    assert (typed["checks"], typed["protect"], typed["review"]) == (["true"], ["*.lock"], True)

    typed = cli.json("goal", "edit", "g1", "--no-checks", "--no-protect", "--no-review")
    assert options(typed) == options(service.owner.patch("/goals/g2", checks=[], protect=[], review=False))
    assert (typed["checks"], typed["protect"], typed["review"]) == ([], [], False)


def test_every_door_changes_a_workspace_alike(cli, service, project):
    cli("workspace", "add", "one", project, "--network", "--model", "wise", "--env", "A")
    service.owner.post("/workspaces", name="two", dir=str(project), network=True, model="wise", env=["A"])

    typed = cli.json("workspace", "set", "one", "--reset", "--env", "B")
    sent = service.owner.patch("/workspaces/two", reset=True, env=["B"])

    assert (typed["agent"], typed["access"]) == (sent["agent"], sent["access"])
    assert (sent["agent"]["model"], sent["access"]["network"], sent["access"]["env"]) == (None, False, ["B"])


def test_run_removes_the_checks_of_a_goal_that_it_goes_on_with(cli, project, model):
    cli("goal", "add", "tidy", "--dir", project, "--check", "false", "--paused")

    assert cli.json("run", "--goal", "g1", "--no-checks", "--max-turns", 1, status=None)["checks"] == []


def test_every_door_stores_adds_and_takes_back_domains_and_ports(cli, service, home, project):
    def reach(access):
        return access["allow_domain"], access["allow_port"]

    cli("workspace", "add", "shop", project, "--allow-domain", "Registry.Test", "--allow-port", 5432)
    more, body = ("--workspace", "shop", "--allow-port", 6379), {"workspace": "shop", "allow_port": [6379]}
    made = [
        cli.json("goal", "add", "tidy", "--paused", *more),
        service.owner.post("/goals", objective="tidy", paused=True, **body),
        service.owner.post("/conversations", **body),
    ]
    assert [reach(each["access"]) for each in made] == [(["registry.test"], [5432, 6379])] * 3
    cli("schedule", "add", "tidy", "--every", "1d", *more)
    service.owner.post("/schedules", objective="tidy", every=86400, **body)
    with closing(open_store(home)) as store:
        scheduled = [each.spec.goal.access for each in store.read(lambda tx: tx.all(Schedule, "TRUE"))]
        assert [reach(to_builtins(access)) for access in scheduled] == [
            (("registry.test",), (5432, 6379))
        ] * 2
        delegated = store.read(delegation_spec, home, Settings(), "shop", "tidy", ()).access
    assert delegated.reachable == ["registry.test", "localhost:5432"]
    guest = confine(home, "c9", project, "", replace(delegated, guest=True), write=False)
    assert (guest.domains, guest.ports) == ((), ())

    assert reach(cli.json("goal", "edit", "g1", "--no-network", "--allow-port", 80)["access"]) == ([], [80])
    assert reach(service.owner.patch("/workspaces/shop", network=False)["access"]) == ([], [])

    own = urlsplit(service.url).port
    home.remember_web_url("http://127.0.0.1:1")  # as a second `serve` would
    assert cli.json("goal", "edit", "g1", "--allow-port", own, status=1)["error"]["code"] == "own_port"
    assert service.owner.patch("/goals/g2", 403, allow_port=[own])["error"]["code"] == "own_port"
    assert (
        service.owner.patch("/goals/g2", 400, allow_domain=["http://a.test"])["error"]["code"] == "bad_domain"
    )
