"""A goal's turns share one Codex process, and nothing else."""

import os
from pathlib import Path
from uuid import uuid4

import pytest

from longwatch.settings import Settings
from longwatch.testing.model import Call, Hold, Native, Say, Shell
from tests.support.codex import codex, configure, host_for, say
from tests.support.goals import prompts, reviewed, steps, todo_of
from tests.support.heard import Heard
from tests.support.waiting import descendants, is_running, named, wait_until


def codexes(pid=None):
    return {each.pid for each in named("codex", pid)}


def add_todos(cli, shop, *titles):
    cli.json("goal", "add", "do the tasks", "--dir", shop)
    for title in titles:
        cli.json("todo", "add", "g1", title, "--check", "true")


def test_each_todo_has_a_fresh_context_and_sandbox_in_the_same_process(cli, shop, model):
    seen, left = [], f"/tmp/{uuid4()}"  # a sandbox also shows what this machine has there

    def agent(request):
        seen.append(codexes())
        mark = f"echo mark-of-{todo_of(request)}; ls {left}; touch {left}; sleep 600 >/dev/null 2>&1 &"
        return steps(Shell(f"echo $(pgrep -cx sleep) sleepers; {mark}"), Call("finish", summary="done"))(
            request
        )

    model.script = reviewed(agent)
    add_todos(cli, shop, "one", "two", "three")

    goal = cli.json("run", "--goal", "g1")

    assert (goal["outcome"], goal["spent"]["tokens"]) == ("verified", 7 * 120)
    assert len(set.union(*seen)) == 1 and not codexes()
    assert not any("mark-of" in request.text for request in prompts(model))
    for (result,) in (request.results for request in model.requests if request.results):
        assert "0 sleepers" in result and "No such file" in result


def test_a_service_with_room_for_one_host_keeps_it_for_the_goals_next_turn(cli, home, shop, model):
    home.config.write_text("max_hosts = 1\n")
    seen = []

    def agent(request):
        seen.append(codexes())
        return Hold() if todo_of(request) == "two" else Call("finish", summary="done")

    model.script = agent
    add_todos(cli, shop, "one", "two")
    cli.start("serve", "--port", 0)
    wait_until(lambda: len(seen) == 2)

    assert seen[0] == seen[1] and len(seen[0]) == 1


def test_a_goal_that_waits_keeps_no_process(cli, shop, model):
    model.script = lambda _: Call("wait", until="1h")
    add_todos(cli, shop, "one")
    running = cli.start("run", "--goal", "g1")

    wait_until(lambda: model.requests and not codexes(running.pid), "Codex to end")

    assert running.process.poll() is None


def test_a_stop_ends_the_process_that_a_turn_took_over(cli, shop, model):
    model.script = lambda request: Hold() if todo_of(request) == "two" else Call("finish", summary="done")
    add_todos(cli, shop, "one", "two")
    running = cli.start("run", "--goal", "g1")
    wait_until(lambda: len(model.requests) == 2)
    (process,) = codexes(running.pid)

    cli.json("stop", "g1")

    assert not is_running(process)


async def test_a_rested_thread_leaves_no_script_running_and_resumes_elsewhere(confined, model):
    endless = '// @exec: {"yield_time_ms": 1}\nfor (;;) await new Promise(go => setTimeout(go, 10))'
    model.script = [Native("exec", endless), Say("first words"), Native("exec", "text(6 * 7)"), Say("")]
    async with codex(confined()) as first:
        before = set(descendants(os.getpid()))
        await say(first)
        assert set(descendants(os.getpid())) - before

        await first.rest()

        assert set(descendants(os.getpid())) <= before and await first.has_rested()
        second = host_for(confined())
        assert second.take_over(first) and not first.alive
    try:
        await second.start()
        await say(second, listener=(heard := Heard()))
        assert "42" in model.requests[-1].results[0] and "first words" not in model.requests[-1].text
        assert sum(each.input + each.output for each in heard.usages) == 2 * 120
        async with codex(confined(), resume=first.session.id) as resumed:
            await say(resumed)
        assert "first words" in model.requests[-1].text
    finally:
        await second.close()


@pytest.mark.parametrize("change", ["settings", "login", "guest", "extensions", "not rested", "worn"])
async def test_a_process_is_taken_over_only_if_it_would_be_started_the_same(
    confined, model, monkeypatch, change
):
    if change == "worn":
        monkeypatch.setattr("longwatch.hosts.codex.process.MOST_THREADS", 1)
    settings = Settings(extensions=change == "extensions")
    async with codex(confined(), settings) as first:
        if change != "not rested":
            await first.rest()
            assert await first.has_rested() == first.alive
        if change == "settings":
            configure(top='model = "gpt-5.5"')
        elif change == "login":
            Path(os.environ["CODEX_HOME"], "auth.json").write_text("{}")
        second = host_for(confined(guest=change == "guest"), settings)

        assert not second.take_over(first)
        assert first.alive == (change not in ("extensions", "worn"))
