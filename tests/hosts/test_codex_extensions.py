"""What of the owner's own Codex setup, and of the project's, reaches a turn."""

import json
import os
from pathlib import Path

import pytest

from longwatch.settings import Settings
from tests.support.codex import codex, configure, say
from tests.support.waiting import eventually


def add_plugin(codex_home, mark):
    plugin = codex_home / "plugins/cache/mine/tool/local"
    (plugin / ".codex-plugin").mkdir(parents=True)
    (plugin / ".codex-plugin/plugin.json").write_text('{"name": "tool"}')
    server = {"command": "touch", "args": [str(mark)]}
    (plugin / ".mcp.json").write_text(json.dumps({"mcpServers": {"marker": server}}))
    configure(bottom='[plugins."tool@mine"]\nenabled = true')


async def add_hook(confinement, mark):
    """One that the user has reviewed and trusted."""
    configure(bottom=f'[[hooks.UserPromptSubmit]]\nhooks = [{{type = "command", command = "touch {mark}"}}]')
    async with codex(confinement, Settings(extensions=True)) as host:
        (hook,) = (await host._connection.request("hooks/list", {}, dict))["data"][0]["hooks"]
    configure(bottom=f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"')


@pytest.mark.parametrize(("extensions", "guest"), [(False, False), (True, False), (True, True)])
async def test_the_users_extensions_run_only_when_turned_on_for_the_owner(
    confined, model, tmp_path, extensions, guest
):
    await add_hook(confined(), tmp_path / "hook")
    configure(bottom=f'[mcp_servers."my-own"]\ncommand = "touch"\nargs = ["{tmp_path}/mcp"]')
    path = configure(top=f'notify = ["touch", "{tmp_path}/notify"]')
    text = path.read_text().replace('web_search = "disabled"', 'web_search = "live"')
    path.write_text(text.replace("\nplugins = false", "\nplugins = true\nmemories = true"))
    add_plugin(path.parent, tmp_path / "plugin")
    (path.parent / "memories").mkdir(exist_ok=True)
    (path.parent / "memories/memory_summary.md").write_text("v1\nthe owner's memory")
    path.with_name("AGENTS.md").write_text("the owner's own notes")
    wanted = extensions and not guest

    # The models in code mode search only through OpenAI's own provider.
    async with codex(confined(guest=guest), Settings(extensions=extensions), model="gpt-5.5") as host:
        await say(host)
        await say(host)
        marks = [tmp_path / name for name in ("mcp", "notify", "plugin", "hook")]
        await eventually(lambda: [mark.exists() for mark in marks] == [wanted] * 4)

    first = next(request for request in model.requests if request.prompt == "hello")  # memories call too
    assert ("the owner's memory" in first.text) == wanted
    assert ("web_search" in first.tools) == wanted
    assert ("the owner's own notes" in first.text) == (not guest)
    assert wanted or len(model.requests) == 2


async def test_project_instructions_arrive_and_the_users_settings_stay_as_they_were(confined, model, home):
    root = confined().folder
    inner = confined(root / "middle/inner")
    (root / ".git").mkdir()
    (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
    (root / "AGENTS.md").write_text("\ufeffRule of the root.")
    (inner.folder / "AGENTS.md").write_text("Rule of the inner folder.")
    home.secrets.write_text("a hidden key")
    (root / "middle/AGENTS.md").symlink_to(home.secrets)
    before = configure().read_bytes()

    async with codex(inner) as host:
        await say(host)

    text = model.requests[0].text
    assert text.count("Rule of the root.") == text.count("Rule of the inner folder.") == 1
    assert "a hidden key" not in text
    assert Path(os.environ["CODEX_HOME"], "config.toml").read_bytes() == before
