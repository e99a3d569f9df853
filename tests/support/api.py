"""A running `longwatch serve`, and clients of its HTTP API."""

import json
from contextlib import contextmanager

import pytest


class Api:
    """`api.get("/goals", limit=1)` and `api.post("/goals", objective=...)` give JSON, and expect `status`."""

    def __init__(self, url, token):
        import httpx

        self.url, self.token = url, token
        headers = {"Authorization": f"Bearer {token}"}
        self.http = httpx.Client(base_url=f"{url}/api", headers=headers, timeout=60, verify=False)

    def call(self, method, path, status=None, key=None, **options):
        response = self.http.request(method, path, headers={"Idempotency-Key": key} if key else {}, **options)
        assert response.status_code in ((status,) if status else (200, 201)), response.text
        return response.json()

    def get(self, path, /, status=None, **query):
        return self.call("GET", path, status, params=query)

    def post(self, path, /, status=None, key=None, **body):
        return self.call("POST", path, status, key, json=body or None)

    def patch(self, path, /, status=None, **body):
        return self.call("PATCH", path, status, json=body)

    def delete(self, path, /, status=None):
        return self.call("DELETE", path, status)

    @contextmanager
    def events(self, headers=None, **query):
        """An open stream, as an iterator of events."""
        with self.http.stream("GET", "/events/stream", params=query, headers=headers) as response:
            assert response.status_code == 200, response.read()
            yield (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))


class Service:
    def __init__(self, cli, *flags, env=None):
        self.command = cli.start("serve", "--port", 0, "--json", *flags, env=env)
        ready = json.loads(self.command.first_line())
        self.url, self.link = ready["url"], ready["link"]
        self._clients = []
        self.owner = self.client(ready["token"])

    def client(self, token):
        self._clients.append(Api(self.url, token))
        return self._clients[-1]

    def worker(self, name="robot"):
        return self.client(self.owner.post("/tokens", name=name)["token"])

    def close(self):
        """It must end cleanly, with no traceback in its log."""
        for client in self._clients:
            client.http.close()
        self.command.process.terminate()
        self.command.wait()


@pytest.fixture
def service(cli):
    running = Service(cli)
    yield running
    running.close()
