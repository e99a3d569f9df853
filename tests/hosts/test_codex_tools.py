"""The tools that Codex gives its own models, and how those reach ours."""

import json
import subprocess

import pytest
from codex_cli_bin import bundled_codex_path

from longwatch.testing.hosts import CODEX_MODEL
from longwatch.testing.model import Call, Native, Say
from tests.support.codex import codex, configure, say
from tests.support.heard import Heard
from tests.support.hosts import CODEX_TOOL_SETS, NOTE, PNG
from tests.support.waiting import eventually

OURS = {"longwatch_note", "longwatch_run_outside"}
REACHABLE = "text(ALL_TOOLS.map(tool => tool.name).join(' '))"


async def test_every_model_of_codexs_has_a_tool_set_that_the_conformance_suite_runs_on(
    confined, model, chatgpt
):
    """Before adding a set or a tool, see that nothing in it sleeps, starts an agent or talks unheard."""
    listed = subprocess.run([bundled_codex_path(), "debug", "models", "--bundled"], capture_output=True)
    found = {}
    for name in [None, *(each["slug"] for each in json.loads(listed.stdout)["models"])]:
        model.script = lambda r: Native("exec", REACHABLE) if "exec" in r.tools and not r.results else Say("")
        async with codex(confined(), model=name, tools=(NOTE,), interactive=True) as host:
            await say(host)
        request = model.requests[-1]
        from_code = {tool for result in request.results for tool in result.split()}
        assert set(request.tools) >= OURS and not from_code & OURS, f"{name} must call our tools directly"
        found.setdefault(frozenset({*request.tools, *from_code} - OURS), request.model)

    assert {name: tools for tools, name in found.items()} == CODEX_TOOL_SETS
    assert model.requests[0].model == CODEX_MODEL


@pytest.mark.parametrize(("name", "kind"), [("qwen3-coder", "function"), ("gpt-5.5-2026-04-23", "namespace")])
async def test_only_codexs_own_models_are_sent_a_namespace(confined, model, name, kind):
    configure(top=f'model = "{name}"')
    model.script, heard = [Call("note", text="one")], Heard()

    async with codex(confined(), tools=(NOTE,)) as host:
        await say(host, listener=heard)

    assert [tool["type"] for tool in model.requests[0].body["tools"] if "longwatch" in tool["name"]] == [kind]
    assert heard.calls == [("note", {"text": "one"})]


async def test_a_script_cannot_leave_a_call_behind_in_a_thread_that_has_our_tools_as_plain_functions(
    confined, model
):
    """As every thread has that was begun by longwatch 0.1."""
    folder = confined().folder
    async with codex(confined(), model="another-makers", tools=(NOTE,)) as first:
        await say(first, "the port is 8123")
    source = """
        const noting = tools.longwatch_note({text: "slow"});
        while (await tools.view_image({path: "called.png"}).then(() => false, () => true));
        yield_control();
        await tools.exec_command({cmd: "sleep 0.3; touch yielded"});
        text(await noting);
    """
    model.script = [Native("exec", source), Native("wait", {"cell_id": "1"})]

    class Slow(Heard):
        async def call(self, tool, arguments):
            (folder / "called.png").write_bytes(PNG)
            await eventually((folder / "yielded").exists)
            self.requests = len(model.requests)
            return await super().call(tool, arguments)

    heard = Slow()
    async with codex(confined(), resume=first.session.id, model=CODEX_MODEL, tools=(NOTE,)) as host:
        await say(host, listener=heard)

    assert heard.requests == 2
    assert "noted" in model.requests[-1].results[-1] and "8123" in model.requests[-1].text


async def test_what_the_model_tells_or_asks_in_mid_turn_is_heard_apart_from_its_answer(confined, model):
    question = {"title": "Which colour?", "options": ["red", "blue"]}
    model.script = [
        Native("send_message_to_user_async", {"message": "The key in .env has leaked."}),
        Native("request_user_input_async", {"questions": [question]}),
        Say("Painted."),
    ]
    heard = Heard()

    async with codex(confined(), interactive=True) as host:
        assert await say(host, listener=heard) == "Painted."

    assert heard.told == ["The key in .env has leaked.", "Which colour?\n- red\n- blue"]
    assert heard.said == "\n\n".join([*heard.told, "Painted."])
