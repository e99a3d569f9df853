"""Machines that share one store: each is a home of its own, with real `longwatch` processes."""

import json

from longwatch.core.base import workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import Folder, Workspace
from longwatch.home import Home
from longwatch.secrets import write_secret
from tests.support.api import Api


class Machine:
    def __init__(self, cli, state, url, lease=None):
        self.home = Home(state)
        state.mkdir(mode=0o700, exist_ok=True)
        write_secret(self.home, "database_url", url)
        if lease:
            self.home.config.write_text(f"lease_seconds = {lease}\n")
        self.name, self.env, self._cli = self.home.machine, {"LONGWATCH_HOME": state}, cli
        self.service = None

    def __call__(self, *words, status=0):
        return self._cli.json(*words, env=self.env, status=status)

    def add_workspace(self, store, dir, name="shop"):
        folder = Folder(workspace=name, machine=self.name, dir=str(dir), path="/usr/bin:/bin")
        store.write(workspaces.add_workspace, OWNER, Workspace(id=name), folder)

    def serve(self):
        """Returns at once, so that several can start side by side."""
        self.service = self._cli.start("serve", "--port", 0, "--json", env=self.env)
        return self

    def ready(self):
        return json.loads(self.service.first_line())

    def api(self):
        ready = self.ready()
        return Api(ready["url"], ready["token"])
