"""A real `longwatch serve`, its HTTP API, and the processes below it."""

import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx
import psutil

T = TypeVar("T")
_PR_SET_CHILD_SUBREAPER = 36


def within(seconds: float, condition: Callable[[], T], pause: float = 0.05) -> T:
    """The first true value, or else the last. Judging a wait that ran out is left to the checker."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(pause)
    return value


def adopt_orphans() -> None:
    """Whatever a killed process leaves stays below this one, where it can be told from anyone else's."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def commands(processes: Iterable[psutil.Process]) -> dict[psutil.Process, list[str]]:
    """Of those that still run. A zombie has no command."""
    found = {}
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and (command := process.cmdline()):
                found[process] = command
    return found


def below(process: psutil.Process) -> dict[psutil.Process, list[str]]:
    with suppress(psutil.NoSuchProcess):
        return commands(process.children(recursive=True))
    return {}


class Service:
    def __init__(self, source: Path, log: Path, patience: float) -> None:
        self.log = log
        self._source, self._patience = source, patience
        self._http = httpx.Client(timeout=patience, verify=False)
        self._child: subprocess.Popen[bytes] | None = None

    def start(self) -> bool:
        """False if it refused to, as it may on a full disk."""
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-m", "longwatch", "serve", "--port", "0", "--json"],
                env=os.environ | {"PYTHONPATH": str(self._source)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.process = psutil.Process(self._child.pid)
        with self._child.stdout as output:
            ready = json.loads(output.readline() or "{}")
        if "url" not in ready:
            self._child.wait()
            return False
        self.url, self.headers = ready["url"], {"Authorization": f"Bearer {ready['token']}"}
        return True

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    @property
    def is_frozen(self) -> bool:
        return self.process.status() == psutil.STATUS_STOPPED

    def freeze(self) -> None:
        self.process.suspend()
        within(self._patience, lambda: self.is_frozen or not self.running, pause=0.001)

    def thaw(self) -> None:
        self.process.resume()

    def kill(self) -> None:
        if self._child:
            self._child.kill()
            self._child.wait()

    def stop(self) -> int | None:
        """Its exit status, or None if it would not end."""
        self._child.terminate()
        within(self._patience, lambda: not self.running)
        return self._child.returncode

    def call(self, method: str, path: str, key: str = "", /, **body: object) -> Any:
        response = self._request(method, path, key, body)
        if not response.is_success:
            raise RuntimeError(f"{method} {path} was refused: {response.text}")
        return response.json()

    def refusal_of(self, path: str, key: str) -> str | None:
        """Post a request that may rightly be refused."""
        response = self._request("POST", path, key, {})
        return None if response.is_success else "{code}: {message}".format(**response.json()["error"])

    def _request(self, method: str, path: str, key: str, body: dict[str, object]) -> httpx.Response:
        """Repeated through any outage, as a careful client would."""
        headers, troubles = {"Idempotency-Key": key} if key else {}, ["nothing"]

        def attempt() -> httpx.Response | None:
            with suppress(httpx.TransportError):
                url = f"{self.url}/api{path}"
                response = self._http.request(method, url, headers=self.headers | headers, json=body or None)
                if response.status_code < 500:
                    return response
                troubles.append(response.text)
            return None

        if (response := within(self._patience, attempt, pause=0.25)) is None:
            raise TimeoutError(f"for {self._patience} s, {method} {path} got {troubles[-1]}")
        return response
