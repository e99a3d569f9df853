"""A project's services are ready before a command runs, are its alone, and end with it."""

import asyncio
import os

import pytest
from msgspec.structs import replace

from longwatch.errors import Invalid
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.service import Service
from longwatch.workspace.project import read_project
from tests.support.networks import run_under
from tests.support.services import DATABASE
from tests.support.waiting import descendants

WEB = Service("web", "cd $DATA; echo $PORT > page; python -IS -m http.server -b 127.0.0.1 $PORT", port=8123)


@pytest.mark.parametrize("user", [0, 1000])
def test_postgresql_runs_for_root_and_for_an_ordinary_user(confined, user):
    script = "id -u; psql $DATABASE_URL -qAt -c 'create table t as select 7' -c 'table t'"
    result = run_under(
        ["unshare", f"--map-user={user}", f"--map-group={user}"], script, confined(services=(DATABASE,))
    )
    assert result.output == f"{user}\n7\n"


async def test_sandboxes_side_by_side_each_have_their_own_and_leave_nothing(confined):
    second = Service(
        "second", "curl -s $FIRST/page > $DATA/seen", ready="test -s $DATA/seen", env={"SEEN": "${DATA}/seen"}
    )
    confinement = confined(services=(replace(WEB, env={"FIRST": "localhost:$PORT"}), second), write=False)
    script = "cat $SEEN; echo mine >> $SEEN; wait; yes | head -1"

    results = await asyncio.gather(*(run_command(script, confinement, timeout=60) for _ in range(2)))

    assert [result.output for result in results] == ["8123\ny\n"] * 2
    assert not descendants(os.getpid())


@pytest.mark.parametrize(
    ("services", "words"),
    [
        ([Service("db", "echo no such table >&2; exit 3")], ["db ended with status 3", "no such table"]),
        ([Service("db", "echo warming; sleep 60", timeout="0.5s")], ["nothing listened on port", "warming"]),
        (
            [Service("db", "sleep 60", ready="echo not yet; false", timeout="0.5s")],
            ["did not pass", "said: not yet"],
        ),
        ([WEB, replace(WEB, name="twin")], ["twin can't have port 8123"]),
    ],
)
async def test_a_service_that_does_not_start_fails_with_its_output(confined, services, words):
    confinement = confined(services=tuple(services))

    result = await run_command("touch ran", confinement, timeout=60)

    assert result.refusal.code == "service_failed" and all(word in result.output for word in words), result
    assert not (confinement.folder / "ran").exists() and not descendants(os.getpid())


async def test_with_the_network_a_service_takes_a_free_port_and_may_not_fix_one(confined):
    refused = await run_command("true", confined(services=(WEB,), network=True), timeout=60)
    assert "leave out `port`" in refused.refusal.message

    free = replace(WEB, port=None, env={"WEB": "$PORT"})
    script = 'test "$(curl -s localhost:$WEB/page)" = $WEB'
    assert (await run_command(script, confined(services=(free,), network=True), timeout=60)).passed


@pytest.mark.parametrize(
    "table",
    [
        'name = "../up"\nrun = "true"',
        'name = "db"\nrun = " "',
        'name = "db"\nrun = "true"\nport = 80',
        'name = "db"\nrun = "true"\ntimeout = "soon"',
        'name = "db"\nrun = "true"\nenv = { "A=B" = "c" }',
        'name = "db"\nrun = "true"\n[[service]]\nname = "db"\nrun = "true"',
    ],
)
def test_a_faulty_table_is_refused(tmp_path, table):
    (tmp_path / "longwatch.toml").write_text(f"[[service]]\n{table}\n")
    with pytest.raises(Invalid, match=r"longwatch\.toml"):
        read_project(tmp_path)
