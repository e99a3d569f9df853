"""A fresh clone installs from a private index, and gets each deferred part at its first use.

It is a clone of the last commit. Only pip's settings file knows the index, its password and its certificate.
"""

import base64
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
import tomllib
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from acceptance.harness import Finding
from longwatch.testing.hosts import CODEX_MODEL, scripted_host
from longwatch.testing.model import Fail, Say, ScriptedModel
from tests.support.cli import Cli
from tests.support.goals import CHECK, fixing, reviewed
from tests.support.postgres import Postgres
from tests.support.repositories import git, repository, write
from tests.support.scratch import CHECKOUT
from tests.support.waiting import wait_until

_LOGIN = "owner:letmein"
_PATIENCE = 600


def prepare(folder: Path) -> None:
    pyproject = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project, build = pyproject["project"], pyproject["dependency-groups"]["build"]
    wanted = [*project["dependencies"], *sum(project["optional-dependencies"].values(), build)]
    wanted += re.findall(r"uv==[\d.]+", (CHECKOUT / "scripts/lib/installers.py").read_text())
    download = ["download", "-qq", "-c", CHECKOUT / "constraints.txt", "-d", folder / "wheels", *wanted]
    subprocess.run([sys.executable, "-Im", "pip", "--disable-pip-version-check", *download], check=True)
    for wheel in list((folder / "wheels").iterdir()):
        page = folder / "index" / re.sub(r"[_.]+", "-", wheel.name.partition("-")[0].lower())
        page.mkdir(parents=True)
        wheel.rename(page / wheel.name)


class Index:
    """A folder's listing is all that a package index needs to be. A wheel waits until `flowing` is set."""

    def __init__(self, folder: Path) -> None:
        self.fetched: list[tuple[str, str]] = []  # who asked for which wheel
        self.flowing, self.down = threading.Event(), False
        self.flowing.set()
        index = self

        class Handler(SimpleHTTPRequestHandler):
            def send_head(self):
                if index.down:
                    return None
                if self.headers["Authorization"] != "Basic " + base64.b64encode(_LOGIN.encode()).decode():
                    return self.send_error(401)
                if self.path.endswith(".whl"):
                    index.fetched.append(
                        (self.headers["User-Agent"].partition("/")[0], self.path.split("/")[1])
                    )
                    index.flowing.wait()
                return super().send_head()

            def log_message(self, *_):
                pass

        self.certificate, key = folder / "index.pem", folder / "index.key"
        words = (
            "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=index -addext subjectAltName=IP:127.0.0.1"
        )
        words += " -addext basicConstraints=CA:FALSE"
        subprocess.run(
            [*words.split(), "-out", self.certificate, "-keyout", key], capture_output=True, check=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, key)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder / "index"))
        self._server.handle_error = lambda *_: None  # installers hang up, and are killed
        self._server.socket = tls.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self._server.socket.listen(socket.SOMAXCONN)
        self.url = f"https://{_LOGIN}@127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.flowing.set()
        self._server.shutdown()


def run(folder: Path) -> Iterator[Finding]:
    clone = folder / "my clone"
    git(folder, "clone", "-q", str(CHECKOUT), str(clone))
    shop = repository(folder / "shop", {"app.txt": "broken\n", "check.sh": "grep -q fixed app.txt\n"})
    with (
        closing(Index(folder)) as index,
        closing(Cli(shop, folder, clone / "scripts/longwatch")) as cli,
        ScriptedModel(reviewed(fixing())) as model,
    ):
        write(
            folder,
            {"pip.conf": f"[global]\nindex-url = {index.url}\ncert = {index.certificate}\nretries = 1\n"},
        )
        os.environ |= {"PIP_CONFIG_FILE": str(folder / "pip.conf")}
        user = User(clone, cli, index, model)
        yield from user.installs()
        yield from user.scans()
        yield from user.serves()
        yield from user.uses_the_rest()


class User:
    def __init__(self, clone: Path, cli: Cli, index: Index, model: ScriptedModel) -> None:
        self.clone, self.cli, self.index, self.model = clone, cli, index, model

    def to_come(self) -> list[str]:
        return sorted(os.listdir(self.clone / ".venv/deferred"))

    def installs(self) -> Iterator[Finding]:
        parts = sorted(
            tomllib.loads((self.clone / "pyproject.toml").read_text())["tool"]["longwatch"]["deferred"]
        )
        outcome = self.cli.json("demo", timeout=_PATIENCE)["outcome"]
        yield Finding(
            "the demo needs no deferred part", (outcome, self.to_come()) == ("verified", parts), outcome
        )
        by_pip = {name for who, name in self.index.fetched if who != "uv"}
        yield Finding("pip fetches uv, and uv the rest", by_pip <= {"uv"}, f"pip fetched {sorted(by_pip)}")
        for host in ("claude", "codex"):
            os.environ |= scripted_host(host, self.model.url, self.clone.with_name(host)).env
        outcome = self.cli.json("run", "fix the app", "--check", CHECK, timeout=_PATIENCE)["outcome"]
        yield Finding("nor does a first goal", (outcome, self.to_come()) == ("verified", parts), outcome)

    def scans(self) -> Iterator[Finding]:
        self.index.down = True
        said = self.cli("premerge", status=1, timeout=_PATIENCE).stderr.splitlines()[-1]
        yield Finding("without its index, a first use says so", "can't reach its package index" in said, said)
        self.index.down = False

        first = self.cli.start("premerge")
        wait_until(lambda: any(self.clone.glob(".venv/lib/*/site-packages/kingfisher*")), timeout=_PATIENCE)
        for process in [parent := psutil.Process(first.pid), *parent.children(recursive=True)]:
            process.send_signal(signal.SIGKILL)
        left = self.to_come()
        statuses = [
            each.wait(None, _PATIENCE).status for each in [self.cli.start("premerge") for _ in range(2)]
        ]
        held = "scanner" in left and statuses == [0, 0]
        yield Finding("after a kill in mid-installation, two scans at once both pass", held, str(statuses))

    def serves(self) -> Iterator[Finding]:
        cli, index = self.cli, self.index
        write(cli.cwd, {"app.txt": "broken\n"})
        limit, worker = Fail(429, "usage_limit", time.time() + 3600), reviewed(fixing())

        def script(request):
            return (
                Say("Hello.")
                if "greet me" in request.prompt
                else limit
                if request.model == CODEX_MODEL
                else worker(request)
            )

        self.model.script = script
        cli("service", "install", "--no-start", "--env", "SCRIPTED_KEY", timeout=_PATIENCE)
        # As its unit starts it: with Python itself, and with only the variables that were kept for it.
        bare = ["env", "-i", *(f"{name}={os.environ[name]}" for name in ("PATH", "HOME", "LONGWATCH_HOME"))]
        unit = Cli(cli.cwd, self.clone.parent, self.clone / ".venv/bin/python")
        with closing(unit):
            unit.start("-Pm", "longwatch", "serve", "--installed", "--port", "0", under=bare).wait_for(
                "serving"
            )
            index.flowing.clear()
            index.fetched.clear()
            goal = cli.json("goal", "add", "fix the app", "--check", CHECK, "--fallback", "claude")["id"]
            wait_until(lambda: index.fetched, "the fallback's download", _PATIENCE)
            answer = cli("chat", "greet me").stdout
            yield Finding(
                "a chat is answered while a fallback agent is downloaded", "Hello." in answer, answer.strip()
            )
            cli("stop", goal)
            state = wait_until(lambda: (now := cli.json("goal", "show", goal)["state"]) != "active" and now)
            yield Finding("a stop does not wait for the download", "claude" in self.to_come(), state)
            index.flowing.set()
            outcome = cli.json("run", "--goal", goal, timeout=_PATIENCE)["outcome"]
            yield Finding("the fallback is installed and finishes the goal", outcome == "verified", outcome)

    def uses_the_rest(self) -> Iterator[Finding]:
        setup = scripted_host("acp:opencode", self.model.url, self.clone.with_name("opencode"))
        Path(os.environ["LONGWATCH_HOME"], "config.toml").write_text(setup.config)
        self.cli("doctor", timeout=_PATIENCE)
        self.cli("mcp", timeout=_PATIENCE)
        with Postgres() as server:
            self.cli("db", "move", server.create_database(), timeout=_PATIENCE)
        yield Finding(
            "`doctor`, `mcp` and `db move` add theirs", not self.to_come(), f"{self.to_come()} to come"
        )
