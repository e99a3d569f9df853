import re
import signal
import socket
import sqlite3
from contextlib import closing
from hashlib import sha256
from urllib.parse import urlsplit

import httpx
import pytest

from longwatch.core.base import tokens
from longwatch.core.base.actors import OWNER
from longwatch.errors import Forbidden
from longwatch.store.database import Store
from longwatch.store.sqlite import Sqlite
from longwatch.web.auth import Hosts


@pytest.fixture
def browser(service):
    with httpx.Client(base_url=service.url, verify=False) as client:
        yield client


def log_in(browser, link):
    """As the script of the link's page does."""
    key = re.search(r'data-key="(\w+)"', browser.get(link).text)[1]
    browser.auth = ("owner", key)
    return key


def operations(api):
    paths = api.get("/openapi.json")["paths"]
    return [
        (method.upper(), path.replace("{id}", "x1").replace("{index}", "0"))
        for path, methods in paths.items()
        for method in methods
    ]


def test_every_page_and_call_needs_a_token_and_a_link_logs_in_once(service, browser, home):
    everything = [("GET", "/"), ("GET", "/goals"), ("GET", "/api/openapi.json"), *operations(service.owner)]
    code = service.link.partition("code=")[2]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {code}"}):
        assert {browser.request(*call, headers=headers).status_code for call in everything} == {401}
    assert browser.get("/api/status").json()["error"]["code"] == "unauthorized"
    assert "longwatch token link" in browser.get("/").text
    assert browser.get("/health").json() == {"ok": True}

    key = log_in(browser, service.link)
    assert not browser.cookies
    assert httpx.get(service.link, verify=False).status_code == 401
    assert browser.get(service.link).status_code == 303
    page = browser.get("/api/status")
    assert page.status_code == 200
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert "unsafe" not in page.headers["content-security-policy"]

    worker = service.worker().token
    stored = b"".join(path.read_bytes() for path in home.state.glob("longwatch.db*") if path.is_file())
    for secret in (service.owner.token, code, key, worker):
        assert secret.encode() not in stored
        assert secret not in service.command.stderr

    browser.post("/api/logout", headers={"Origin": service.url})
    assert browser.get("/api/status").status_code == 401


def test_another_host_name_or_page_is_refused_even_with_a_login(service, browser):
    log_in(browser, service.link)

    def answer(method, **headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        response = browser.request(method, "/api/tokens", headers=named, json={"name": "robot"})
        return response.json().get("error", {}).get("code")

    assert answer("GET", host="other.example") == "bad_host"
    assert answer("GET", host="[") == "bad_host"
    for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
        assert answer("POST", origin=origin) == answer("GET", origin=origin) == "bad_origin"
    assert answer("POST") == "bad_origin"
    assert answer("GET", sec_fetch_site="same-site", sec_fetch_dest="script") == "bad_origin"
    assert service.owner.get("/tokens")["total"] == 0
    assert answer("POST", origin=service.url) is None


def test_a_cookie_of_the_first_version_opens_nothing_and_its_browser_is_told_what_to_do(
    service, browser, home
):
    with closing(sqlite3.connect(home.state / "longwatch.db")) as store, store:
        row = "INSERT INTO tokens (id, kind, name, created) VALUES (?, 'cookie', 'owner', 0)"
        store.execute(row, [sha256(b"lw_old").hexdigest()])
    browser.cookies[f"longwatch_{urlsplit(service.url).port}"] = "lw_old"
    asked = browser.post("/login", headers={"Longwatch-Key": "lw_old"})

    for refused in (browser.get("/goals"), browser.get("/goals", auth=("owner", "lw_old")), asked):
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")  # so no dialog
        assert "longwatch token link" in refused.text
    assert browser.get("/goals", headers={"Authorization": "Basic /"}).status_code == 401


@pytest.mark.parametrize(
    ("host", "on_loopback", "exposed"),
    [
        ("LocalHost:9", True, True),
        ("longwatch.localhost:9", True, True),
        ("[::1]:9", True, True),
        ("Watch.example", True, True),
        ("192.0.2.1:9", False, True),
        ("localhost.example", False, False),
        ("", False, False),
    ],
)
def test_only_addresses_and_allowed_names_are_answered(host, on_loopback, exposed):
    for flag, expected in ((False, on_loopback), (True, exposed)):
        try:
            Hosts("127.0.0.1", flag, ["watch.example"]).require({"host": host})
        except Forbidden:
            assert not expected
        else:
            assert expected


def test_rotating_ends_the_old_token_logins_links_and_streams_but_no_worker(service, browser, cli):
    log_in(browser, service.link)
    worker = service.worker()
    unused = cli.json("token", "link")["link"]
    assert cli.json("token") == {"url": service.url, "token": service.owner.token}

    with service.owner.events() as by_token, browser.stream("GET", "/api/events/stream") as by_login:
        fresh = cli("token", "rotate").stdout.strip()
        assert list(by_token) == []
        assert b"data:" not in by_login.read()

    service.owner.get("/status", status=401)
    assert browser.get("/api/status").status_code == browser.get(unused).status_code == 401
    assert service.client(fresh).get("/health")["ok"] and worker.get("/health")["ok"]
    assert browser.get(cli.json("token", "link")["link"]).status_code == 200


def test_a_worker_works_on_todos_and_sees_no_conversation(model, service, cli, project):
    owner, worker = service.owner, service.client(cli.json("token", "add", "Robot")["token"])
    with worker.events(after=0) as seen:
        chat = owner.post("/conversations", dir=str(project))["id"]
        turn = owner.post(f"/conversations/{chat}/messages", text="my private plan")["id"]
        assert "private" not in str(worker.get("/status"))
        goal = owner.post("/goals", objective="Tidy", dir=str(project), manual=True)["id"]
        assert next(seen)["kind"] == "goal.added"

        todo = worker.post(f"/goals/{goal}/todos", title="Step")["id"]
        gate = worker.post(f"/goals/{goal}/gates", question="Which?", todos=[todo])["id"]
        for path in (
            *("/conversations", f"/conversations/{chat}", f"/conversations/{chat}/turns", f"/turns/{turn}"),
            *(f"/turns/{turn}/files/0", "/events", "/attention", "/approvals", "/replies", "/spending"),
            *("/workspaces", "/tokens", "/bindings", "/schedules"),
        ):
            worker.get(path, status=403)
        for path in ("/events", "/events/stream"):
            worker.get(path, subject=chat, status=403)
            worker.get(path, subject=turn, status=403)
        for action in ("pause", "resume", "cancel", "raise-budget", "undo", "apply", "restart"):
            worker.post(f"/goals/{goal}/{action}", status=403)
        for id in (goal, chat, turn):
            worker.post(f"/stop/{id}", status=403)
            worker.post(f"/steer/{id}", text="no", status=403)
        worker.post("/goals", objective="Mine", dir=str(project), status=403)
        worker.patch(f"/goals/{goal}", max_turns=999, status=403)
        worker.patch(f"/todos/{todo}", checks=[], status=403)
        worker.post(f"/todos/{todo}/drop", status=403)
        worker.post(f"/gates/{gate}/answer", answer="mine", status=403)
        worker.post("/tokens", name="friend", status=403)
        assert worker.http.get(f"{service.url}/").status_code == 403

        owner.post(f"/gates/{gate}/answer", answer="This one")
        claim = worker.post(f"/goals/{goal}/claim")
        assert claim["todo"]["holder"] == "robot"
        assert worker.post(f"/todos/{todo}/done", lease=claim["lease"])["state"] == "done"

        assert [each["name"] for each in cli.json("token", "list")["items"]] == ["robot"]
        cli("token", "revoke", "robot")
        assert {event["goal"] for event in seen} == {goal}
    worker.get("/status", status=401)


def test_links_and_logins_expire(tmp_path):
    now = [1000.0]
    store = Store(Sqlite(tmp_path / "store.db"), lambda: now[0])
    late, key = (
        store.write(tokens.add_link, OWNER),
        store.write(tokens.log_in, store.write(tokens.add_link, OWNER)),
    )
    now[0] += tokens.LINK_SECONDS
    assert store.write(tokens.log_in, late) is None
    assert store.read(tokens.find_login, key).actor == OWNER
    now[0] += tokens.LOGIN_SECONDS
    assert store.read(tokens.find_login, key) is None
    store.close()


def test_a_port_in_use_is_named_and_a_stalled_reader_does_not_hold_up_the_end(service, cli, project):
    port = urlsplit(service.url).port
    assert cli.json("serve", "--port", port, status=1)["error"]["code"] == "port_in_use"
    goal = service.owner.post("/goals", objective="x" * 2**20, dir=str(project), manual=True)["id"]
    headers = f"Host: localhost\r\nAuthorization: Bearer {service.owner.token}"
    request = f"GET /api/goals/{goal} HTTP/1.1\r\n{headers}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as stalled, service.owner.events() as events:
        stalled.sendall(request.encode() * 20)
        assert stalled.recv(12) == b"HTTP/1.1 200"
        service.command.process.send_signal(signal.SIGINT)
        list(events)
        assert "ERROR" not in service.command.wait(timeout=10).stderr
