"""Codex alone, with a chat's settings but no keeper, sandbox of ours, runner or store: a turn's floor."""

import json
import subprocess
from itertools import count
from pathlib import Path
from typing import Any, Self

from longwatch.core.base.values import Access
from longwatch.home import Home
from longwatch.hosts.codex import config
from longwatch.hosts.codex.messages import UserConfig
from longwatch.hosts.protocol import Launch
from longwatch.operations.confining import confine
from longwatch.settings import Settings


class BareCodex:
    """Everything is worked out here, so that `start` holds only Codex's own time."""

    def __init__(self, home: Home, folder: Path, path: str) -> None:
        launch = Launch(host="codex", confinement=confine(home, "bare", folder, path, Access(), False))
        self._command, self._env = config.command(launch, Settings()), config.environment(launch, Settings())
        del self._env["CODEX_EXEC_SERVER_URL"]  # it keeps its tools, in its own read-only sandbox
        self._params = config.thread_params(launch, Settings(), UserConfig())
        self._ids = count(1)

    def start(self) -> Self:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, env=self._env, cwd="/", bufsize=-1, **pipes)
        client = {"name": "bare", "version": "1"}
        self._call("initialize", {"clientInfo": client, "capabilities": {"experimentalApi": True}})
        self._write({"method": "initialized"})
        self._thread = self._call("thread/start", self._params)["thread"]["id"]
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def send(self, text: str) -> None:
        self._call("turn/start", {"threadId": self._thread, "input": [{"type": "text", "text": text}]})

    def until(self, method: str) -> None:
        while json.loads(self._process.stdout.readline()).get("method") != method:
            pass

    def _call(self, method: str, params: dict[str, Any]) -> Any:
        id = next(self._ids)
        self._write({"id": id, "method": method, "params": params})
        while (reply := json.loads(self._process.stdout.readline())).get("id") != id:
            pass
        return reply["result"]

    def _write(self, message: dict[str, Any]) -> None:
        self._process.stdin.write(json.dumps(message).encode() + b"\n")
        self._process.stdin.flush()
