"""One walk through the released manual's commands, routes and tools, which either program can take."""

import asyncio
import json
import os
import shlex
from pathlib import Path

from mcp import Client, StdioServerParameters

from acceptance.upgrade.agents import check
from acceptance.upgrade.history import LOOPX, PROJECT
from acceptance.upgrade.stage import PATIENCE, Stage
from longwatch.testing.scenes import OWNER
from tests.support.api import Service
from tests.support.cli import Cli
from tests.support.repositories import commit, repository, write
from tests.support.waiting import wait_until


class Tour:
    """`answers` has each step's status and JSON, under a name that is the same for both programs."""

    def __init__(self, stage: Stage, cli: Cli) -> None:
        self.stage, self.cli, self.team = stage, cli, stage.team
        self.answers: dict[str, dict] = {}
        self.shop = cli.cwd = repository(stage.folder / "shop", {"README": "A shop.\n"})

    def take(self) -> dict[str, dict]:
        self._by_hand()
        self._with_agents()
        self._settings()
        self.service = Service(self.cli)
        self._http_by_hand()
        self._http_with_agents()
        self._http_chats()
        self._http_settings()
        self.service.close()
        asyncio.run(self._mcp())
        self._upkeep()
        return self.answers

    def _keep(self, name: str, status: int, answer: dict) -> dict:
        count = sum(each.rpartition(" #")[0] == name for each in self.answers)
        self.answers[f"{name} #{count + 1}"] = {"status": status, "answer": answer}
        return answer

    def run(self, line: str, *values: object, **options: object) -> dict:
        """Each `{}` of the line stands for one of the values, which may differ between the programs."""
        words = shlex.split(line.format(*(shlex.quote(str(value)) for value in values)))
        done = self.cli(*words, "--json", status=None, **options)
        return self._keep(line, done.status, done.json)

    def runs(self, *lines: str) -> None:
        for line in lines:
            self.run(line)

    def http(
        self, route: str, *values: object, token: str = "", content: bytes = b"", **body: object
    ) -> dict:
        method, path = route.format(*values).split(" ")
        client = self.service.client(token) if token else self.service.owner
        reply = client.http.request(method, path, content=content or None, json=body or None)
        is_json = reply.headers["content-type"].startswith("application/json")
        return self._keep(route, reply.status_code, reply.json() if is_json else {"body": reply.text})

    def _by_hand(self) -> None:
        run, runs = self.run, self.runs
        run("goal add Release --manual --check 'test -e released' --protect README --request-id one")
        runs("goal add Other --manual --request-id one", "goal show g9", "goal add", "todo next g1")
        runs("todo add g1 First --check 'test -e first' --priority 5", "todo add g1 Second --after t1")
        run("todo import g1 -", input="- [ ] Parse\n  - [ ] Read\n- [x] Set up\n")
        line = {"id": "a", "title": "Document", "check": "true", "priority": 1, "after": ["t2"]}
        run("todo import g1 -", input=json.dumps(line))
        runs(
            "todo edit t2 --title Later --no-checks", "todo note t1 Careful", "todo drop t1", "todo reopen t1"
        )
        runs("gate add g1 'Which port?' --option 80", "todo next g1", "status", "gate list", "gate show q1")
        runs("gate answer q1 80", "gate answer q1 443", "goal pause g1", "todo claim g1", "goal resume g1")
        run("todo release t1 --lease {}", run("todo claim g1 --as script --lease 1h")["lease"])
        lease = run("todo claim g1")["lease"]
        run("todo renew t1 --lease {} --for 2h", lease)
        run("todo done t1 --lease {}", lease)
        commit(self.shop, {"first": "1\n"})
        run("todo done t1 --lease {} --summary Done", lease)
        runs("todo done t1 --lease stale", "todo show t2", "todo list g1", "todo list g1 --state done")
        runs("goal finish g1", "goal evidence g1", "goal evidence e1", "goal edit g1 --max-turns 80")
        runs("goal cancel g1", "todo next g1", "goal list --state cancelled", "log g1 --all", "log --limit 2")
        runs("goal add Nothing --manual", "goal finish g2")

    def _with_agents(self) -> None:
        run, runs = self.run, self.runs
        run("run job:whole:a --check {}", check("a"))
        runs("goal show g3", "goal diff g3", "goal undo g3", "goal undo g3", "log g3 --all", "goal apply g3")
        commit(self.shop)
        run("run job:whole:b --check {} --workers 2", check("b"))
        runs("goal apply g4", "run job:whole:c --review", "run job:gate:d --check false", "todo next g6")
        runs("steer g6 Hurry", "stop g6", "goal restart g6", "goal cancel g6", "run --goal g6")
        runs("run job:idle:e --check false --max-turns 1", "todo next g7", "status", "goal cancel g7")
        runs("run job:whole:f --check no-such-program", "goal cancel g8", "run", "run x --max-time 5")
        chat = run("chat job:file:g --write --attach README")["conversation"]
        runs("chat job:leave:h --continue", "chat --steward job:say:i", "chat x --conversation c99")
        for line in ("conversation show {}", "log {} --all", "stop {}"):
            run(line, chat)
        runs("conversation list", "approval list", "approval allow a99", "approval deny a99")
        run("approval answer a99 blue")
        commit(self.shop)

    def _settings(self) -> None:
        run, runs, app = self.run, self.runs, self.team.app
        runs("workspace add shop . --network", "workspace set shop --no-steward", "workspace list")
        runs("workspace add other . --host claude", "workspace set other --reset", "workspace remove other")
        run("schedule add Update --cron '30 6 1 1 *' --tz Europe/Warsaw --check true --skip-missed")
        runs("schedule list", "schedule show s1", "schedule history s1", "schedule remove s1")
        runs(
            "token show", "token link", "token rotate", "token add robot", "token list", "token revoke robot"
        )
        secret = {"LONGWATCH_LARK_APP_SECRET": self.team.bot.secret}
        run("lark add --app-id {} --owner {} --base-url {}", app.id, app.owner, app.base_url, env=secret)
        run("lark bind {} --workspace shop --allow all --daily-tokens 9000", self.team.group)
        runs("lark chats", "lark list", "lark retry r99", "doctor")
        run("lark unbind {}", self.team.group)
        run("import loopx {}", write(self.stage.folder / "loopx", LOOPX))
        fit = write(repository(self.stage.folder / "fit", {"README": "A shop.\n"}), {"Makefile": "test:\n"})
        for line in ("premerge --verify", "premerge --init"):
            run(line, cwd=fit)
        write(fit, {"longwatch.toml": PROJECT, "tests/test_it.sh": "test -e Makefile\n"})
        for line in (
            "premerge --proves 'sh tests/test_it.sh'",
            "premerge --verify",
            "premerge --verify --committed",
        ):
            run(line, cwd=fit)
        write(fit, {"README": "", "notes": "trailing space \n"})
        for line in ("premerge --verify", "premerge", "premerge --verify"):
            run(line, cwd=fit)

    def _http_by_hand(self) -> None:
        http = self.http
        fields = {"objective": "By hand", "dir": str(self.shop), "manual": True}
        goal = http("POST /goals", **fields, checks=["test -e second"])["id"]
        http("POST /goals", **fields, unknown=1)
        http("GET /goals/{}", "g99")
        http("GET /goals", token="wrong")
        worker = http("POST /tokens", name="script")["token"]
        http("POST /goals", **fields, token=worker)
        todo = http("POST /goals/{}/todos", goal, title="First", priority=1, token=worker)["id"]
        http("PATCH /goals/{}", goal, objective="Reworded", max_turns=9, review=False)
        http("PATCH /todos/{}", todo, title="Renamed")
        http("POST /goals/{}/import", goal, content=b"- [x] Done\n")
        http("POST /goals/{}/notes", goal, text="On the goal")
        http("POST /todos/{}/notes", todo, text="On the todo")
        gate = http("POST /goals/{}/gates", goal, question="Port?", todos=[todo], options=["80"])["id"]
        for route in ("GET /gates", "GET /status", "GET /runners", "GET /health", "GET /tokens"):
            http(route)
        http("POST /attention/{}/dismiss", http("GET /attention")["items"][0]["id"])
        http("GET /gates/{}", gate)
        http("POST /gates/{}/answer", gate, answer="80")
        for route in ("POST /todos/{}/drop", "POST /todos/{}/reopen", "GET /todos/{}"):
            http(route, todo)
        for route in ("POST /goals/{}/pause", "POST /goals/{}/resume", "GET /goals/{}/next"):
            http(route, goal)
        http("POST /todos/{}/release", todo, lease=http("POST /goals/{}/claim", goal)["lease"])
        lease = http("POST /goals/{}/claim", goal, seconds=600, name="me")["lease"]
        http("POST /todos/{}/renew", todo, lease=lease, seconds=900)
        http("POST /todos/{}/done", todo, lease=lease)
        commit(self.shop, {"second": "2\n"})
        http("POST /todos/{}/done", todo, lease=lease, summary="what changed")
        for route in ("GET /goals/{}", "GET /goals/{}/todos", "GET /goals/{}/notes", "POST /goals/{}/finish"):
            http(route, goal)
        http("GET /evidence/{}", http("GET /goals/{}/evidence", goal)["items"][0]["id"])
        http("DELETE /tokens/{}", "script")

    def _http_with_agents(self) -> None:
        http, api = self.http, self.service.owner
        for name, worktree, moves in (("j", True, ["apply"]), ("k", False, ["undo", "undo", "redo"])):
            fields = {"dir": str(self.shop), "checks": [check(name)], "worktree": worktree}
            goal = http("POST /goals", objective=f"job:whole:{name}", **fields)["id"]
            wait_until(lambda goal=goal: api.get(f"/goals/{goal}")["ended"], "a goal's end", PATIENCE)
            for route in ("GET /goals/{}/diff", "GET /goals/{}/turns", "GET /events?subject={}&limit=1000"):
                http(route, goal)
            for move in moves:
                http(f"POST /goals/{{}}/{move}", goal)
            commit(self.shop)
        with api.events(subject=goal, after=0) as events:
            self._keep("GET /events/stream", 200, next(events))
        goal = http("POST /goals", objective="job:killed:l", workspace="shop")["id"]
        wait_until(lambda: "l" in self.stage.agents.stuck, "a goal's turn", PATIENCE)
        http("POST /steer/{}", goal, text="job:killed:l")
        http("POST /stop/{}", goal)
        for move in ("raise-budget", "restart", "cancel"):
            http(f"POST /goals/{{}}/{move}", goal)
        for route in ("GET /goals", "GET /spending", "GET /spending?by=model", "GET /openapi.json"):
            http(route)

    def _http_chats(self) -> None:
        http, api = self.http, self.service.owner
        http("POST /conversations", steward=True)
        chat = http("POST /conversations", dir=str(self.shop), write=True)["id"]
        http("PATCH /conversations/{}", chat, network=False)
        upload = http("POST /conversations/{}/attachments?name=a.txt", chat, content=b"attached")["id"]
        turn = http("POST /conversations/{}/messages", chat, text="job:file:m", attachments=[upload])["id"]
        for route in ("GET /turns/{}?wait=60", "GET /turns/{}/attachments/0", "GET /turns/{}/files/0"):
            http(route, turn)
        for how, verb, body in (
            ("leave", "allow", {}),
            ("leave", "deny", {}),
            ("ask", "answer", {"answer": "yes"}),
        ):
            turn = api.post(f"/conversations/{chat}/messages", text=f"job:{how}:{verb}")["id"]
            wait_until(lambda: api.get("/approvals")["items"], "an approval", PATIENCE)
            http(f"POST /approvals/{{}}/{verb}", http("GET /approvals")["items"][0]["id"], **body)
            http("GET /turns/{}?wait=60", turn)
        api.post(f"/conversations/{chat}/messages", text="job:killed:n")
        wait_until(lambda: "n" in self.stage.agents.stuck, "a chat's turn", PATIENCE)
        http("POST /turns/{}/steer", api.post(f"/conversations/{chat}/messages", text="job:say:o")["id"])
        for route in ("GET /status", "POST /stop/{}", "GET /conversations/{}", "GET /conversations/{}/turns"):
            http(route, chat)
        http("GET /conversations")

    def _http_settings(self) -> None:
        http, team = self.http, self.team
        http("POST /workspaces", name="web", dir=str(self.shop))
        http("PATCH /workspaces/{}", "web", steward=False)
        http("POST /bindings", chat=team.group, workspace="web", allow=["all"])
        http("POST /bindings/raise-cap", pool=f"lark:{team.app.id}/{team.group}")
        team.lark.wait_for_connection(team.bot, PATIENCE)
        refusal = team.lark.fail("reply", 230035, times=None)
        team.ask(OWNER, "job:say:refused")

        def only_refusals_are_left() -> bool:
            """Whether a notice is still on its way differs from run to run, so none may be."""
            states = {each["state"] for each in self.service.owner.get("/replies")["items"]}
            return bool(refusal.calls) and states == {"refused"}

        wait_until(only_refusals_are_left, "a refusal", PATIENCE)
        refused = next(each["id"] for each in http("GET /replies")["items"] if each["state"] == "refused")
        http("POST /replies/{}/retry", refused)
        schedule = http("POST /schedules", objective="Often", workspace="web", every=1, when="false")["id"]
        wait_until(
            lambda: self.service.owner.get(f"/schedules/{schedule}/history")["total"], "a firing", PATIENCE
        )
        for route in ("GET /apps", "GET /bindings", "GET /workspaces", "GET /schedules"):
            http(route)
        for route in ("GET /schedules/{}", "GET /schedules/{}/history", "DELETE /schedules/{}"):
            http(route, schedule)
        http("DELETE /bindings/{}", team.group)
        for route in ("GET /workspaces/{}", "DELETE /workspaces/{}"):
            http(route, "web")
        http("POST /logout")

    async def _mcp(self) -> None:
        goal = self.run("goal add Tools --manual --check 'test -e third'")["id"]
        words = {"command": str(self.cli.program), "args": ["mcp", "--as", "mine"], "env": dict(os.environ)}
        async with Client(StdioServerParameters(**words)) as client:

            async def call(tool: str, **arguments: object) -> dict:
                result = await client.call_tool(tool, arguments)
                return self._keep(tool, result.is_error, json.loads(result.content[0].text))

            self._keep(
                "tools", 0, {each.name: each.input_schema for each in (await client.list_tools()).tools}
            )
            todo = (await call("add_todo", goal=goal, title="Fix", checks=["true"], priority=1))["id"]
            await call("add_note", subject=todo, text="Remember")
            gate = await call("ask_owner", todo=todo, question="Which?", options=["this"])
            await call("status")
            self.cli("gate", "answer", gate["id"], "this")
            await call("list_goals", state="active")
            await call("show_todo", todo=todo)
            for tool in ("list_todos", "next_todo", "finish_goal"):
                await call(tool, goal=goal)
            await call("release_todo", todo=todo, lease=(await call("claim_todo", goal=goal))["lease"])
            held = {"todo": todo, "lease": (await call("claim_todo", goal=goal, duration="1h"))["lease"]}
            await call("renew_todo", **held)
            await call("finish_todo", **held)
            commit(self.shop, {"third": "3\n"})
            await call("finish_todo", **held, summary="Fixed")

    def _upkeep(self) -> None:
        run, file = self.run, self.stage.folder / "backup.jsonl"
        machine = run("goal add Stranded --paused")["machine"]
        run("lark remove {}", self.team.app.id)
        self.runs(
            "service install --no-start --port 7000", "db backup", "db prune --older-than 30d --dry-run"
        )
        for line in ("db backup {}", "db backup {}", "db verify {}", "db restore {}"):
            run(line, file)
        url = self.stage.empty_database("postgres")
        run("db move {}", url)
        run("db join {}", url, env={"LONGWATCH_HOME": Path.home() / "second"})
        third = {"LONGWATCH_HOME": Path.home() / "third"}
        run("db restore {}", file, env=third)
        run("db adopt {}", machine, env=third)
