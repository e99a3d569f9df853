import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

from longwatch.store.database import open_store
from longwatch.testing.model.script import Call, Hold, Say, Shell
from longwatch.web.app import create_app
from tests.support.api import Service
from tests.support.waiting import wait_until


def until(events, kind):
    return next(event for event in events if event["kind"] == kind)


def test_a_goal_from_the_web_is_worked_on_a_branch_and_applied_when_asked(model, service, project, cli):
    model.script = [Shell("echo 42 > answer.txt"), Call("finish", summary="Corrected"), Say("done")]
    api = service.owner
    with api.events() as events:
        goal = api.post("/goals", objective="Say 42", dir=str(project), checks=["grep 42 answer.txt"])["id"]
        until(events, "goal.done")
    wait_until(lambda: not api.get("/status")["running"], "the last turn's end")

    shown = api.get(f"/goals/{goal}")
    assert (shown["outcome"], shown["worktree"]) == ("verified", True)
    assert shown == cli.json("goal", "show", goal)
    assert (project / "answer.txt").read_text() == "41\n"
    assert "+42" in api.get(f"/goals/{goal}/diff")["diff"]
    assert [each["passed"] for each in api.get(f"/goals/{goal}/evidence")["items"]][:1] == [True]
    assert "work" in {turn["kind"] for turn in api.get(f"/goals/{goal}/turns")["items"]}
    assert api.get("/spending", by="subject")["items"][0]["tokens"] == shown["spent"]["tokens"] > 0
    assert api.post(f"/goals/{goal}/apply")["applied"] == ["answer.txt"]
    assert (project / "answer.txt").read_text() == "42\n"


def test_in_place_work_is_asked_for_and_a_repeated_undo_does_not_redo(model, service, home, tmp_path):
    api, folder = service.owner, tmp_path / "plain"
    folder.mkdir()
    for path, body in (("/goals", {"objective": "Write"}), ("/conversations", {"write": True})):
        refusal = api.post(path, dir=str(folder), status=400, **body)["error"]
        assert refusal["code"] == "no_repository" and "`worktree`" in refusal["message"]

    model.script = [Shell("touch made"), Hold()]
    goal = api.post("/goals", objective="Write", dir=str(folder), worktree=False)["id"]
    wait_until(lambda: len(model.requests) == 2, "the command's end")
    assert api.post(f"/goals/{goal}/pause")["state"] == "paused"
    assert api.get("/status")["running"] == []
    undone = [api.post(f"/goals/{goal}/undo", key="undo") for _ in range(2)]
    assert undone[0] == undone[1] and undone[0]["reverted"] == [{"path": "made", "status": "deleted"}]
    for key in (None, "as if the first had not been stored"):
        assert api.post(f"/goals/{goal}/undo", key=key, status=409)["error"]["code"] == "undone"
    assert not (folder / "made").exists()
    api.post(f"/goals/{goal}/redo")
    assert api.post(f"/goals/{goal}/redo", status=409)["error"]["code"] == "not_undone"
    assert (folder / "made").exists()

    with closing(open_store(home)) as store:
        store.write(lambda tx: tx.run("UPDATE goals SET machine = 'gone'"))
    assert api.post(f"/goals/{goal}/restart", dir=str(folder))["machine"] == home.machine
    assert api.post(f"/goals/{goal}/restart", status=409)["error"]["code"] == "not_elsewhere"


def test_done_runs_the_checks_whatever_the_worker_says(service, project, cli):
    api, worker = service.owner, service.worker()
    goal = api.post("/goals", objective="Say 42", dir=str(project), manual=True, checks=["true"])["id"]
    first = api.post(f"/goals/{goal}/todos", title="Fix", checks=["cat answer.txt; grep -q 42 answer.txt"])[
        "id"
    ]
    second = api.post(f"/goals/{goal}/todos", title="Later", after=[first])["id"]
    assert worker.get(f"/todos/{second}") == cli.json("todo", "show", second)
    assert worker.get(f"/goals/{goal}/next")["todo"]["id"] == first

    stale = worker.post(f"/goals/{goal}/claim", seconds=60)["lease"]
    assert worker.post(f"/goals/{goal}/claim")["reason"] == "claimed"
    worker.post(f"/todos/{first}/release", lease=stale)
    claim = worker.post(f"/goals/{goal}/claim", key="claim")
    assert "grep -q 42" in claim["brief"] and claim["folder"] == str(project)
    assert worker.post(f"/goals/{goal}/claim", key="claim") == claim
    worker.post(f"/goals/{goal}/claim?another=request", key="claim", status=409)
    lease = claim["lease"]
    assert worker.post(f"/todos/{first}/renew", lease=stale, status=409)["error"]["code"] == "lease_lost"
    refused = worker.post(
        f"/todos/{first}/done", lease=lease, summary="All tests pass", key="done", status=409
    )
    assert refused["error"]["code"] == "check_failed" and "41" in refused["output"]

    (project / "answer.txt").write_text("42\n")
    with ThreadPoolExecutor(3) as pool:
        done = list(
            pool.map(lambda _: worker.post(f"/todos/{first}/done", lease=lease, key="done"), range(3))
        )
    assert done == [done[0]] * 3 and done[0]["state"] == "done"
    assert api.get(f"/goals/{goal}/evidence")["total"] == 2
    assert worker.post(f"/goals/{goal}/finish", status=409)["error"]["code"] == "todos_open"
    api.post(f"/todos/{second}/drop")
    assert worker.post(f"/goals/{goal}/finish")["outcome"] == "verified"


def test_a_key_gives_the_first_result_and_lists_come_in_pages(service, project):
    api = service.owner
    request = {"objective": "Tidy", "dir": str(project), "manual": True, "checks": ["true"], "key": "goal"}
    goal = api.post("/goals", **request)
    (project / "new").touch()
    assert api.post("/goals", **request) == goal
    assert (
        api.post("/goals", **request | {"objective": "Other"}, status=409)["error"]["code"]
        == "request_reused"
    )
    assert api.post("/steer/g1", text="Gently", key="steer") == api.post(
        "/steer/g1", text="Gently", key="steer"
    )

    checklist = "".join(f"- [ ] Step {number}\r\n" for number in range(60)).encode("utf-8-sig")
    for _ in range(2):
        assert api.call("POST", "/goals/g1/import", key="import", content=checklist)["total"] == 60
    api.call("POST", "/goals/g1/import", 409, key="import", content=b"- [ ] Other")
    pages = [api.get("/goals/g1/todos"), api.get("/goals/g1/todos", offset=50, state="open")]
    assert [(len(page["items"]), page["total"]) for page in pages] == [(50, 60), (10, 60)]
    assert api.get("/goals")["total"] == api.get("/goals/g1/notes")["total"] == 1

    api.patch("/goals/g1", max_tokens=7)
    edited = api.patch("/goals/g1", max_turns=3, checks=[])
    assert (edited["budget"]["tokens"], edited["budget"]["turns"], edited["checks"]) == (7, 3, [])


def test_workspaces_schedules_bindings_and_the_steward_are_managed(model, service, project):
    api = service.owner
    api.post("/workspaces", name="Site", dir=str(project), network=True)
    changed = api.patch("/workspaces/site", steward=False)
    assert (changed["access"]["network"], changed["steward"]) == (True, False)
    assert api.post("/goals", objective="There", workspace="site", paused=True)["access"]["network"]

    schedule = api.post(
        "/schedules", objective="Daily", workspace="site", cron="30 6 1 1 *", zone="Asia/Tokyo"
    )
    assert schedule["next"][0].endswith("06:30:00+09:00") and api.get("/schedules")["items"] == [schedule]
    assert api.get(f"/schedules/{schedule['id']}/history")["total"] == 0
    api.delete(f"/schedules/{schedule['id']}")
    assert api.post("/bindings", chat="oc_team", workspace="site", status=404)["error"]["code"] == "no_app"
    api.delete("/workspaces/site")
    assert api.get("/workspaces")["total"] == api.get("/schedules")["total"] == 0

    steward = api.post("/conversations", steward=True)
    assert (steward["kind"], steward["door"]) == ("steward", "web")
    api.patch(f"/conversations/{steward['id']}", provider="second")
    turn = api.post(f"/conversations/{steward['id']}/messages", text="How are things?")
    assert api.get(f"/turns/{turn['id']}", wait=60)["text"] == "ok"
    assert model.requests[0].path.startswith("/second")


def test_a_workspace_stores_only_what_was_said_whichever_door_adds_it(cli, home, project):
    home.config.write_text('[codex]\nmodel = "todays-default"')
    with closing(Service(cli)) as service:
        added = service.owner.post("/workspaces", name="web", dir=str(project))
    assert added["agent"] == cli.json("workspace", "add", "terminal", project)["agent"]
    assert added["agent"]["model"] is None


def test_the_application_leaves_out_the_plugins_that_cost_memory():
    assert not [plugin for plugin in create_app(None).plugins if "pydantic" in type(plugin).__module__]


def test_a_malformed_or_oversized_request_is_told_its_fault(service, project):
    api = service.owner
    goal = api.post("/goals", objective="Tidy", dir=str(project), manual=True)["id"]
    for body, status, cause in (
        (b"", 400, "body is empty"),
        (b'{"title": ', 400, "not JSON"),
        (b'{"title": "\xff"}', 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        (b'{"title": "\\ud800"}', 400, "not JSON"),
        (b'{"title": 5}', 400, "title"),
        (b'{"title": "a", "check": "true"}', 400, "unknown field `check`"),
        (b'{"title": "a\\u0000"}', 400, "NUL"),
        (b'{"title": "%b"}' % (b"a" * (2**20 + 1)), 413, "1 MB"),
        (b" " * 9 * 2**20, 413, "8 MB"),
        (iter([b" " * 2**20] * 9), 413, "8 MB"),
    ):
        assert cause in api.call("POST", f"/goals/{goal}/todos", status, content=body)["error"]["message"]
    assert api.post("/goals", objective="Here", dir=".", status=400)["error"]["code"] == "bad_path"
    assert api.get("/nothing", status=404)["error"]["code"] == "not_found"
    assert "limit" in api.get("/goals", limit=-1, status=400)["error"]["message"]
    assert api.get(f"/goals/{goal}/todos")["total"] == 0


def test_a_stream_resumes_with_each_missed_event_once(service, project):
    api = service.owner
    for objective in ("Watched", "Other"):
        api.post("/goals", objective=objective, dir=str(project), manual=True)
    for number in range(450):
        api.post(f"/goals/g{1 + number % 2}/todos", title="Line\n\ndata: still the title")
    everything = api.get("/events", after=0, limit=1000)["items"]
    watched = [event for event in everything if event["goal"] == "g1"]

    with api.events(after=0) as events:
        head = list(islice(events, 100))
    with api.events({"Last-Event-ID": str(head[-1]["id"])}, after=0) as events:
        assert head + list(islice(events, len(everything) - 100)) == everything
    with api.events(subject="G1", after=0) as events, api.events(after=10**9) as from_the_future:
        api.post("/goals/g2/notes", text="Elsewhere")
        api.post("/goals/g1/notes", text="Here")
        assert list(islice(events, len(watched))) == watched
        assert next(events)["data"]["text"] == "Here"
        assert next(from_the_future)["data"]["text"] == "Elsewhere"


def test_a_conversation_takes_files_asks_leave_and_stops(model, service, project, home):
    api = service.owner
    chat = api.post("/conversations", dir=str(project), write=True, worktree=False)["id"]
    page = b"<script>alert(1)</script>"
    upload = api.call("POST", f"/conversations/{chat}/attachments?name=../页 1.html", content=iter([page]))
    too_much = iter([bytes(2**20)] * 101)
    api.call("POST", f"/conversations/{chat}/attachments?name=big", 413, content=too_much)
    with socket.create_connection(("127.0.0.1", api.http.base_url.port)) as abandoned:
        headers = f"Host: localhost\r\nAuthorization: Bearer {api.token}\r\nContent-Length: 9"
        line = f"POST /api/conversations/{chat}/attachments?name=cut HTTP/1.1"
        abandoned.sendall(f"{line}\r\n{headers}\r\n\r\nhalf".encode())
        wait_until(lambda: list(home.attachments(chat).glob("*/cut")), "the upload's start")
    wait_until(lambda: len(list(home.attachments(chat).iterdir())) == 1, "its removal")
    assert [path.name for path in home.attachments(chat).iterdir()] == [upload["id"]]
    api.post(f"/conversations/{chat}/messages", attachments=["../.."], status=404)

    model.script = [Shell("true", escalate=True), Call("send_file", path="answer.txt"), Say("Here"), Hold()]
    with api.events(subject=chat) as events:
        turn = api.post(f"/conversations/{chat}/messages", text="Look", attachments=[upload["id"]])["id"]
        until(events, "approval.requested")
        [approval] = api.get("/approvals")["items"]
        assert api.post(f"/approvals/{approval['id']}/deny")["state"] == "denied"
        assert until(events, "turn.text")["data"]["text"] == "Here"
    assert api.get(f"/turns/{turn}", wait=60)["text"] == "Here"
    assert upload["name"] in model.requests[0].prompt
    sent = api.http.get(f"/turns/{turn}/attachments/0")
    assert (sent.content, sent.headers["content-type"]) == (page, "application/octet-stream")
    assert sent.headers["content-disposition"].startswith("attachment")
    assert api.http.get(f"/turns/{turn}/files/0").text == "41\n"
    api.get(f"/turns/{turn}/files/1", status=404)

    held = api.post(f"/conversations/{chat}/messages", text="Think")["id"]
    wait_until(lambda: len(model.requests) == 4, "the second turn")
    api.post(f"/conversations/{chat}/messages", text="Then this")
    stop = api.post(f"/stop/{chat}")
    assert (stop["turns"], stop["cleared"]) == ([held], 1) and stop["ended"]
    assert [each["state"] for each in api.get(f"/conversations/{chat}/turns")["items"]] == [
        *("stopped", "stopped", "completed")
    ]


def test_the_documented_route_for_dismissing_reaches_the_item(service, project):
    api = service.owner
    api.post("/goals", objective="Tidy", dir=str(project), manual=True)
    api.post("/goals/g1/gates", question="Which?")
    paths = api.get("/openapi.json")["paths"]
    [path] = [path for path in paths if path.startswith("/api/attention/")]

    item = api.get("/attention")["items"][0]["id"]
    refusal = api.post(path.removeprefix("/api").format(id=item), status=409)

    assert refusal["error"]["code"] == "still_needed"


def test_a_repeated_cancel_leaves_a_later_rounds_files_alone(service, project, home):
    api = service.owner
    api.post("/goals", objective="Say 42", dir=str(project), manual=True)
    api.post("/goals/g1/cancel", key="cancel")
    api.post("/goals/g1/continue", text="After all")
    (kept := home.scratch("g1") / "kept").touch()

    api.post("/goals/g1/cancel", key="cancel")

    assert kept.exists()
