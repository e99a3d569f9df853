"""Real hosts on the scripted model."""

import base64
import os
from contextlib import suppress

import psutil
import pytest
from msgspec.structs import replace

from longwatch.hosts.failures import HostError
from longwatch.hosts.protocol import Launch, Prompt, Tool
from longwatch.hosts.registry import create_host
from longwatch.sandbox.confinement import Confinement
from longwatch.settings import load_settings
from longwatch.testing.hosts import CODEX_MODEL, scripted_host
from tests.support.codex import configure
from tests.support.heard import Heard
from tests.support.waiting import descendants, keepers

NOTE = Tool("note", "Leave a note.", {"type": "object", "properties": {"text": {"type": "string"}}})

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
_PLAIN = {"apply_patch", "exec_command", "request_user_input", "view_image", "write_stdin"}
_CODE = _PLAIN | {"exec", "wait", "list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"}
_ASKING = _CODE | {"clock__curr_time", "request_user_input_async"}
# Each distinct set that Codex gives its own models in a chat, by the first model that has it.
CODEX_TOOL_SETS = {
    CODEX_MODEL: _ASKING | {"send_message_to_user_async"},
    "gpt-6-astra": _ASKING,
    "gpt-5.6-sol": _CODE,
    "gpt-5.5": _PLAIN,
}
# As host names for a `Rig`. A model that Codex doesn't know has a set of its own too.
OTHER_CODEX_MODELS = [f"codex/{name}" for name in (*CODEX_TOOL_SETS, "unknown") if name != CODEX_MODEL]


class Rig:
    """A workspace, and hosts of one kind to run in it."""

    def __init__(self, name, model, home, folder):
        """`name` is a host's, or `codex/MODEL` for a user who has chosen that model in Codex."""
        name, _, chosen = name.partition("/")
        self.name, self.model, self.home = name, model, home
        self.workspace = folder / "workspace"
        self.workspace.mkdir()
        self.host_home = folder / "host-home"
        self.setup = scripted_host(name, model.url, self.host_home)
        home.config.write_text(self.setup.config)
        os.environ.update(self.setup.env)
        if chosen:
            configure(top=f'model = "{chosen}"')
            self.setup = replace(self.setup, model=chosen)
        self.hosts = []
        self._earlier = set(descendants(os.getpid()))  # such as a database server

    def create(self, **fields):
        """Takes the fields of `Launch` and of `Confinement` alike."""
        access = {"write": True, "network": self.setup.network, "path": os.environ["PATH"]}
        access |= {key: fields.pop(key) for key in Confinement.__struct_fields__ if key in fields}
        home = self.home
        confinement = Confinement(
            folder=self.workspace, scratch=home.scratch("own"), state=home.state, work=home.work, **access
        )
        launch = Launch(**{"host": self.name, "tools": (NOTE,), "confinement": confinement} | fields)
        self.hosts.append(create_host(launch, load_settings(home)))
        return self.hosts[-1]

    async def start(self, **fields):
        host = self.create(**fields)
        self.session = await host.start()
        return host

    async def results(self, host, *steps, heard=None):
        """Run a turn of tool calls, and return what the model was told of each."""
        self.model.script = steps
        await host.run(Prompt("Go on."), heard or Heard())
        return self.model.requests[-1].results[-len(steps) :]

    def processes(self, word=""):
        """This test's descendants, and any orphan left in its workspace, whose command line holds `word`."""
        found, own = [], set(descendants(os.getpid())) - self._earlier
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                belongs = process.cwd() == str(self.workspace) or process.pid in own
                if belongs and word in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def kill_program(self):
        """End the host's program as a crash would."""
        programs = [program for keeper in keepers() for program in keeper.children()]
        min(programs, key=lambda each: "--unshare-pid" in each.cmdline()).kill()  # not its turn's sandbox


async def failure_of(work):
    with pytest.raises(HostError) as caught:
        await work
    assert "\n" not in caught.value.message
    return caught.value


@pytest.fixture
async def rig(host_name, model, home, tmp_path, add_codex_databases):
    """For a module that defines or parametrizes `host_name`."""
    rig = Rig(host_name, model, home, tmp_path)
    if rig.name == "codex":
        add_codex_databases(rig.host_home)
    yield rig
    for host in rig.hosts:
        await host.close()
    assert rig.processes() == []


@pytest.fixture
def chosen_host(request, model, home, tmp_path):
    """Makes the host that it is parametrized with the default of the `longwatch` command.

    The host has never run in its home, so these tests also cover its first start.
    """
    setup = scripted_host(request.param, model.url, tmp_path / "host")
    home.config.write_text(setup.config)
    os.environ.update(setup.env)
    return request.param
