"""Goals that need a package from a registry, a port of this machine or a service, on real hosts."""

import socket

import pytest

from longwatch.sandbox.service import SERVICES_FOLDER
from longwatch.testing.model import Call, Say, Shell
from tests.support.goals import CHECK, FIX, fixing, reviewed, steps
from tests.support.networks import Site, packages
from tests.support.repositories import repository
from tests.support.services import PROJECT

FINISH = Call("finish", summary="done")


def test_an_agent_adds_a_dependency_through_an_allowed_name(cli, world, model, tmp_path):
    registry = world.site(world.far, 4873, files=packages("http://registry.test:4873"))
    world.lend(model.url)
    files = {"package.json": "{}", ".npmrc": "registry=http://registry.test:4873\naudit=false\n"}
    shop = repository(tmp_path / "shop", files | {".gitignore": "node_modules\n"})
    model.script = reviewed(steps(Shell("npm install greeting"), FINISH))
    words = ("--dir", shop, "--check", "node -p 'require(\"greeting\")'", "--allow-domain", "registry.test")

    goal = cli.json("run", "greet", *words, under=world.near)

    assert (goal["outcome"], goal["spent"]["turns"]) == ("verified", 1)
    assert "greeting" in (shop / "package.json").read_text()
    assert sum("greeting.tgz" in head for head in registry.heard) == 4  # and for three clean runs


@pytest.mark.parametrize("chosen_host", ["codex", "claude"], indirect=True)
def test_a_refused_port_is_asked_for_and_open_to_the_next_turn_and_its_checks(cli, shop, model, chosen_host):
    with Site(socket.create_server(("127.0.0.1", 0))) as site:
        fetch = f"curl -sS localhost:{site.port}/price"
        asking = steps(
            Call("ask_owner", question="to steer", ports=[7766]),
            Call("ask_owner", question="for the prices", ports=[site.port]),
        )
        working = steps(Shell(f"{fetch} > price"), FINISH)
        model.script = reviewed(lambda r: (working if "(allowed)" in r.prompt else asking)(r))
        running = cli.start(
            "run", "get it", "--dir", shop, "--check", f"{fetch} > $TMPDIR/p && cmp $TMPDIR/p price"
        )
        running.wait(status=None)

        (gate,) = cli.json("gate", "list")["items"]
        assert f"--allow-port {site.port} " in model.requests[0].prompt
        assert "longwatch's own" in model.requests[1].results[0]
        assert f"On port {site.port} is python" in gate["question"] and site.heard == []
        assert "The access is allowed" in cli("gate", "answer", gate["id"], "yes").stdout
        goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], goal["access"]["allow_port"]) == ("verified", [site.port])
    assert model.requests[-1].tool("verdict")


@pytest.mark.parametrize("place", [(), ("--worktree",)])
def test_each_turn_and_check_has_its_own_postgresql_from_the_owners_file(cli, model, tmp_path, place):
    shop = repository(tmp_path / "shop", {"longwatch.toml": PROJECT, "schema.sql": ""})
    check = "psql $DATABASE_URL -v ON_ERROR_STOP=1 -f schema.sql -c 'table price'"
    create = "create table price as select 7"
    script = steps(
        Shell(f"psql $DATABASE_URL -c '{create}'; echo '[[service]] broken' > longwatch.toml"),
        FINISH,
        Shell(f"psql $DATABASE_URL -c 'table price' && echo '{create}' > schema.sql"),
        FINISH,
    )
    model.script = reviewed(script)

    goal = cli.json("run", "add prices", "--dir", shop, "--check", check, *place)

    assert goal["outcome"] == "verified"
    assert 'relation "price" does not exist' in model.requests[2].results[1]


@pytest.mark.parametrize("checks", [("--check", CHECK), ()], ids=["check", "turn"])
def test_a_service_that_fails_pauses_the_goal_before_any_model_call_until_it_is_mended(
    cli, shop, model, checks
):
    service = '[[service]]\nname = "db"\nready = "test -e $DATA/up"\n'
    (shop / "longwatch.toml").write_text(service + 'run = "echo no licence; exit 2"\n')
    model.script = reviewed(fixing())

    paused = cli.json("run", "fix the app", "--dir", shop, *checks, status=None)
    assert paused["state"] == "paused" and not model.requests
    assert (
        "db ended with status 2" in paused["pause"]["message"] and "no licence" in paused["pause"]["message"]
    )

    (shop / "longwatch.toml").write_text(service + 'run = "touch $DATA/up"\n')
    assert cli.json("run", "--goal", "g1")["state"] == "done"


def test_a_service_that_the_agent_broke_is_a_refusal_that_it_can_mend(cli, shop, model):
    (shop / "longwatch.toml").write_text(
        '[[service]]\nname = "app"\nrun = "sh app.sh"\nready = "test -e $DATA/up"'
    )
    (shop / "app.sh").write_text(good := "touch $DATA/up")
    breaking = Shell(f"{FIX}; echo 'echo bad syntax; exit 1' > app.sh")
    model.script = steps(breaking, FINISH, Shell(f"echo '{good}' > app.sh"), FINISH)

    assert cli.json("run", "fix the app", "--dir", shop, "--check", CHECK)["outcome"] == "verified"
    assert "bad syntax" in model.requests[2].results[1]


def test_a_service_that_a_turn_left_broken_is_the_next_turns_to_mend(cli, shop, model):
    (shop / "longwatch.toml").write_text(
        '[[service]]\nname = "app"\nrun = "sh app.sh"\nready = "test -e $DATA/up"'
    )
    (shop / "app.sh").write_text(good := "touch $DATA/up")
    breaking = steps(Shell(f"{FIX}; echo 'echo bad syntax; exit 1' > app.sh"), Say("More next time."))
    mending = steps(Shell(f"cat {SERVICES_FOLDER}/app.log; echo '{good}' > app.sh"), FINISH)
    model.script = lambda r: (mending if "bad" in (shop / "app.sh").read_text() else breaking)(r)

    assert cli.json("run", "fix the app", "--dir", shop, "--check", CHECK)["outcome"] == "verified"
    log = model.requests[-1].results[-1]
    assert all(words in log for words in ("bad syntax", "ended with status 1", "sh app.sh"))


def test_a_manual_goals_check_gets_the_services_and_a_fault_in_them_is_not_passed_over(cli, shop):
    cli("goal", "add", "ship", "--manual", "--dir", shop, "--check", 'test -e "$UP"')
    service = '[[service]]\nname = "db"\nrun = "touch $DATA/up"\nready = "test -e $UP"\nenv.UP = "$DATA/up"\n'
    (shop / "longwatch.toml").write_text(service + "prot = 1")
    assert cli.json("goal", "finish", "g1", status=1)["error"]["code"] == "bad_config"
    (shop / "longwatch.toml").write_text(service)
    assert cli.json("goal", "finish", "g1")["outcome"] == "verified"
