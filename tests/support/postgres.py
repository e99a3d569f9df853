"""A real PostgreSQL server of the caller's own, on loopback."""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.scratch import SCRATCH
from tests.support.waiting import wait_until


def find_programs():
    """Debian keeps the server's programs off PATH, in one folder per version."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).parent
    if found := list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        return max(found, key=lambda path: float(path.parts[-3])).parent
    raise RuntimeError("PostgreSQL is not installed; scripts/test installs it, or says how to")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    """`with Postgres() as server: url = server.create_database()`.

    It keeps its port and data through `stop` and `start`. Only a `durable` one waits for the disk,
    as a benchmark must.
    """

    def __init__(self, *, durable=False):
        self.port = free_port()
        self._durable = durable
        self._programs = find_programs()
        self._password = secrets.token_hex(12)
        self._process = None

    def __enter__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="lw-pg-", dir=SCRATCH))
        self._log = self._folder / "log"
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://longwatch:{self._password}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")

    def start(self):
        settings = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        if not self._durable:
            settings |= {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB"}
        self._process = self._spawn("postgres", *(f"--{name}={value}" for name, value in settings.items()))
        wait_until(self._is_ready, "PostgreSQL to start", timeout=60)

    def stop(self, *, crash=False):
        """Cut every connection and end. After a `crash` the next start replays the write-ahead log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def restart(self, *, crash=False):
        self.stop(crash=crash)
        self.start()

    def _initialise(self):
        password = self._folder / "password"
        password.write_text(self._password)
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, password):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = "--username=longwatch --auth=scram-sha-256 --encoding=UTF8 --no-locale --no-sync"
        if self._spawn("initdb", *options.split(), f"--pwfile={password}").wait():
            raise RuntimeError(f"initdb failed:\n{self._log.read_text()}")

    def _spawn(self, program, *arguments):
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", self._folder / "data", *arguments],
                cwd=self._folder,
                env={"PATH": os.defpath, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._account,
            )

    def _is_ready(self):
        from psycopg import pq

        if self._process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()}")
        return pq.PGconn.ping(self.url().encode()) == pq.Ping.OK

    def _execute(self, statement):
        import psycopg  # slow, and most runs of a few tests never get here

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture(scope="session")
def postgres():
    """The server that tests share, started on first use. A test that stops one makes its own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """A new, empty database."""
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)
