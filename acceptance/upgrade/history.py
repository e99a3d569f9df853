"""All that a user could have stored with the released program, up to the moment that it ends."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from signal import SIGKILL, SIGTERM

import httpx

from acceptance.upgrade.agents import check
from acceptance.upgrade.stage import PATIENCE, Stage
from longwatch.testing.lark.scene import is_send
from longwatch.testing.lark.world import Message
from longwatch.testing.scenes import OWNER
from tests.store.sample import AWKWARD
from tests.support.api import Service
from tests.support.repositories import repository, write
from tests.support.waiting import descendants, wait_gone, wait_until

CONFIG = """\
max_hosts = 40
daily_tokens = 9000000
language = "en"
on_attention = "cat >> ~/notices"

[steward]
delegate = true

[acp.other]
command = ["other", "acp"]
"""
PROJECT = 'setup = "echo set > setup.log"\n\n[[check]]\nname = "readme"\nrun = "test -s README"\n'
LOOPX = {
    ".loopx/registry.json": json.dumps({"goals": [{"id": "old", "repo": ".", "state_file": "STATE.md"}]}),
    "STATE.md": "## Objective\n\n> Open the shop\n## Agent Todo\n- [ ] Draw the cart\n",
}
# Goals that are killed in mid-turn, each with its options and the names of its todos.
KILLED = {
    "place": (("--protect", "local.txt", "--protect", "big.bin"), ("place",)),
    "plain": ((), ("plain",)),
    "branch": (("--worktree",), ("branch",)),
    "crew": (("--workers", 2), ("left", "right")),
    "receipt": (("--worktree", "--premerge"), ("receipt",)),
}
# Goals whose agent has just made their check hollow as its turn is killed.
CHEATS = {"bare": (), "guarded": ("--protect", "tests/"), "aside": ("--worktree",)}
# Version 0.1 took into its snapshots what `.git/info/exclude` names, and large files. This one does not.
UNTRACKED = {".env": "the owner's own\n", "local.txt": "excluded\n"}
LARGE, BIG = ("place", "done", "manual", "hidden"), "large\n" * 1_500_000


@dataclass
class History:
    """What the user remembers, by the names that the agents' jobs have."""

    goals: dict[str, str] = field(default_factory=dict)
    folders: dict[str, Path] = field(default_factory=dict)
    chats: dict[str, str] = field(default_factory=dict)
    asked: dict[str, Message] = field(default_factory=dict)  # in Lark
    tokens: dict[str, str] = field(default_factory=dict)
    repeatable: list[tuple[tuple, dict]] = field(default_factory=list)  # a command, and its first answer
    posted: list[tuple[str, str, dict, dict]] = field(default_factory=list)  # path, key, body and answer
    claim: dict = field(default_factory=dict)
    cookies: dict[str, str] = field(default_factory=dict)
    link: str = ""
    readings: dict[tuple[str, ...], dict] = field(default_factory=dict)  # commands, and their answers


class User:
    def __init__(self, stage: Stage) -> None:
        self.stage, self.old, self.team, self.made = stage, stage.old, stage.team, History()

    def live(self, database: str, killed: bool) -> History:
        self._set_up(database)
        self._finish_goals()
        self._work_by_hand()
        self._keep_receipts()
        self._chat_in_a_terminal()
        service = Service(self.old)
        self._log_in(service)
        self._post_with_keys(service)
        self._park_goals()
        self._chat_in_lark()
        self._start_goals()
        terminal = self.old.start("chat", "job:killed:typed", "--conversation", self.made.chats["typed"])
        self._await_stuck("typed", "place", "plain", "branch", "left", "right", "receipt", "review")
        self._await_stuck("delegated", "topic", *CHEATS)
        service.owner.post(f"/conversations/{self.made.chats['typed']}/messages", text="job:say:queued")
        self._await_approval(service)
        self.made.readings = {words: self.old.json(*words, status=None) for words in self._readings()}
        holds = self._owe_replies()
        self.old("db", "backup", self.stage.folder / "backup.jsonl")
        for command, ending in ((terminal, SIGKILL), (service.command, SIGKILL if killed else SIGTERM)):
            children = descendants(command.pid)
            command.process.send_signal(ending)
            command.wait(status=None)
            wait_gone(*children)
        for hold in holds:
            hold.release()
        return self.made

    def _project(self, name: str, *jobs: str) -> Path:
        files = {"README": "A shop.\n", ".gitignore": "*.log\n.env\nready\n", "longwatch.toml": PROJECT}
        files |= {f"stale/{job}": "stale\n" for job in (name, *jobs)}
        files["tests/test_it.sh"] = "false\n"
        folder = (write if name == "plain" else repository)(self.stage.folder / name, files)
        self.made.folders[name] = write(folder, UNTRACKED)
        if name != "plain":
            write(folder, {".git/info/exclude": "local.*\n"})
        if name in LARGE:
            write(folder, {"big.bin": BIG})
        return folder

    def _goal(self, command: str, how: str, name: str, *options: object, status: int = 0) -> str:
        words = [*command.split(), f"job:{how}:{name}", "--dir", self._project(name), *options]
        self.made.goals[name] = self.old.json(*words, status=status)["id"]
        return self.made.goals[name]

    def _set_up(self, database: str) -> None:
        old, team = self.old, self.team
        if database == "postgres":
            old("status")
            old("db", "move", self.stage.empty_database(database))
        write(Path(os.environ["LONGWATCH_HOME"]), {"config.toml": CONFIG})
        old("workspace", "add", "shop", self._project("shop", "delegated", "topic"), "--env", "LANG")
        old("workspace", "add", "private", self._project("private"), "--no-steward", "--network")
        app = ("--app-id", team.app.id, "--owner", team.app.owner, "--base-url", team.app.base_url)
        old("lark", "add", *app, env={"LONGWATCH_LARK_APP_SECRET": team.bot.secret})
        old("lark", "bind", team.group, "--workspace", "shop", "--allow", "all", "--write")
        self.made.tokens = {name: old.json("token", "add", name)["token"] for name in ("robot", "revoked")}
        old("token", "revoke", "revoked")
        old("import", "loopx", write(self.stage.folder / "loopx", LOOPX))
        old(
            "schedule",
            "add",
            "job:whole:yearly",
            "--cron",
            "@yearly",
            "--tz",
            "Asia/Shanghai",
            "--workspace",
            "shop",
        )
        when = ("--every", "5s", "--when", "test -e ready", "--check", check("due"))
        old("schedule", "add", "job:whole:due", *when, "--dir", self._project("due"))

    def _finish_goals(self) -> None:
        for name in ("done", "undone"):
            self._goal("run", "whole", name, "--check", check(name), "--protect", "README")
        for name in ("unapplied", "applied"):
            self._goal("run", "whole", name, "--check", check(name), "--worktree")
        self._goal("run", "whole", "reviewed")
        self._goal("run", "hidden", "hidden", "--check", "grep -q agent local.txt")
        self._goal("run", "idle", "spent", "--check", check("spent"), "--max-turns", 1, status=4)
        self.old("goal", "undo", self.made.goals["undone"])
        self.old("goal", "apply", self.made.goals["applied"])
        self.old("goal", "cancel", self._goal("goal add", "whole", "cancelled"))

    def _work_by_hand(self) -> None:
        """Each command has a request id, so that it can be repeated after the upgrade."""

        def once(*words: object) -> dict:
            command = (*words, "--request-id", f"r{len(self.made.repeatable)}")
            self.made.repeatable.append((command, self.old.json(*command)))
            return self.made.repeatable[-1][1]

        folder = self._project("manual")
        options = ("--manual", "--check", check("manual"), "--protect", "local.txt", "--dir", folder)
        goal = self.made.goals["manual"] = once("goal", "add", AWKWARD, *options)["id"]
        first = once("todo", "add", goal, "first", "--check", "test ! -e manual.txt")["id"]
        once("todo", "add", goal, AWKWARD, "--after", first)
        plan = write(self.stage.folder, {"plan.md": "- [x] done\n- [-] dropped\n"}) / "plan.md"
        once("todo", "import", goal, plan)
        once("todo", "note", goal, AWKWARD)
        once("gate", "answer", once("gate", "add", goal, AWKWARD, "--option", "yes")["id"], "yes")
        self.old("todo", "done", first, "--lease", self.old.json("todo", "claim", goal)["lease"])
        self.made.claim = once("todo", "claim", goal, "--as", "script", "--lease", "2h")
        once("schedule", "add", "job:whole:monthly", "--cron", "@yearly", "--dir", folder)
        once("goal", "add", "job:whole:paused", "--paused", "--workspace", "private", "--review-model", "m")

    def _keep_receipts(self) -> None:
        self.old("premerge", cwd=write(self._project("fit"), {"change.txt": "fit\n"}))
        self.old("premerge", cwd=write(self._project("unfit"), {"README": ""}), status=1)

    def _chat_in_a_terminal(self) -> None:
        attached = write(self.stage.folder, {"attached.txt": "attached\n"}) / "attached.txt"
        first = ("job:file:first", "--write", "--attach", attached, "--dir", self._project("typed"))
        self.made.chats["typed"] = self.old.json("chat", *first)["conversation"]
        self.old("stop", self.made.chats["typed"])
        asked = f"/delegate shop: job:whole:proposed\ncheck: {check('proposed')}"
        self.made.chats["steward"] = self.old.json("chat", "--steward", asked)["conversation"]

    def _log_in(self, service: Service) -> None:
        self.made.tokens["owner"] = service.owner.token
        self.made.cookies = dict(httpx.get(service.link).cookies)  # they hold for this port
        self.made.link = self.old("token", "link").stdout.strip()

    def _post_with_keys(self, service: Service) -> None:
        def once(path: str, **body: object) -> dict:
            key = f"k{len(self.made.posted)}"
            self.made.posted.append((path, key, body, service.owner.post(path, key=key, **body)))
            return self.made.posted[-1][-1]

        goal = once("/goals", objective="Posted", workspace="private", manual=True)["id"]
        once(f"/goals/{goal}/todos", title="Posted", checks=["true"])
        once(f"/goals/{goal}/notes", text="Posted")
        once(f"/goals/{goal}/claim", seconds=600)
        once(f"/goals/{goal}/cancel")
        once("/schedules", objective="Posted", workspace="private", cron="@yearly")
        once("/workspaces", name="posted", dir=str(self._project("posted")))
        chat = once("/conversations", workspace="private")["id"]
        once(f"/conversations/{chat}/messages", text="job:say:posted")

    def _park_goals(self) -> None:
        for how in ("gate", "monitor"):
            goal = self._goal("goal add", how, how, "--check", check(how))
            wait_until(lambda goal=goal, how=how: self._waits(goal) == how, f"a {how}", PATIENCE)

    def _waits(self, goal: str) -> str:
        return self.old.json("todo", "next", goal)["reason"]

    def _ask(self, how: str, name: str, where: object = None, *, answered: bool = False) -> Message:
        message = self.made.asked[name] = self.team.ask(OWNER, f"job:{how}:{name}", where)
        self.team.lark.wait_for_ack(message, PATIENCE)
        if answered:
            self.team.lark.wait_for_message(None, f"answer to {name}", PATIENCE)
        return message

    def _chat_in_lark(self) -> None:
        team, dm = self.team, self.team.dm(OWNER)
        team.lark.wait_for_connection(team.bot, PATIENCE)
        topic = self._ask("file", "opening", answered=True)
        self._ask("killed", "topic", topic)
        self._ask("say", "waiting", topic)
        self._ask("say", "hello", dm, answered=True)
        for name, how in (("returned", "whole"), ("delegated", "killed")):
            asked = f"/delegate shop: job:{how}:{name}\ncheck: {check(name)}"
            self.made.asked[name] = team.ask(OWNER, asked, dm)
            team.lark.wait_for_message(self.made.asked[name], "/confirm", PATIENCE)
            team.ask(OWNER, "/confirm", dm)
            if how == "whole":
                team.lark.wait_for_message(self.made.asked[name], "done and verified", PATIENCE)

    def _start_goals(self) -> None:
        for name, (options, jobs) in KILLED.items():
            words = ("--paused", "--dir", self._project(name, *jobs), *options)
            checks = [word for job in jobs for word in ("--check", check(job))]
            goal = self.made.goals[name] = self.old.json("goal", "add", "Write", *words, *checks)["id"]
            self.old("todo", "add", goal, f"job:whole:{name}_before", "--check", check(f"{name}_before"))
            before = self.old.json("todo", "list", goal)["items"][0]["id"]
            for job in jobs:
                self.old("todo", "add", goal, f"job:killed:{job}", "--after", before)
            self.old("goal", "resume", goal)
        for name, options in CHEATS.items():
            self._goal(
                "goal add", "cheat", name, "--check", "sh tests/test_it.sh", "--max-turns", 2, *options
            )
        self._goal("goal add", "review", "review", "--check", check("review"), "--review")
        slow = f"{check('checking')} && {{ test -e ready || {{ touch checking.log; sleep 3600; }}; }}"
        self._goal("goal add", "checking", "checking", "--check", slow)
        wait_until((self.made.folders["checking"] / "checking.log").exists, "a slow check", PATIENCE)

    def _await_stuck(self, *names: str) -> None:
        wait_until(lambda: self.stage.agents.stuck >= set(names), f"the turns of {names}", PATIENCE)

    def _await_approval(self, service: Service) -> None:
        chat = service.owner.post("/conversations", workspace="shop")["id"]
        service.owner.post(f"/conversations/{chat}/messages", text="job:leave:approval")
        wait_until(lambda: service.owner.get("/approvals")["items"], "an approval", PATIENCE)

    def _readings(self) -> Iterator[tuple[str, ...]]:
        """Commands about all that is at rest, whose answers the end of the service won't change."""
        running = self.old.json("status", "--all")["running"]
        busy = {turn[key] for turn in running for key in ("goal", "conversation")}
        yield from (("workspace", "list"), ("token", "list"), ("gate", "list", "--closed"))
        yield "schedule", "show", "s1"
        for goal in self.old.json("goal", "list")["items"]:
            yield "goal", "evidence", goal["id"]
            if goal["id"] not in busy:
                yield "goal", "show", goal["id"]
                if goal["id"] != self.made.goals["hidden"]:  # its large file now shows as binary
                    yield "goal", "diff", goal["id"]
                yield "log", goal["id"], "--all"
                yield "todo", "list", goal["id"]
        for chat in self.old.json("conversation", "list")["items"]:
            if not chat["runner"]:
                yield "conversation", "show", chat["id"]

    def _owe_replies(self) -> list:
        """One answer that Lark has taken without saying so, and one that it has never seen."""
        lark = self.team.lark

        def answering(name: str):
            return lambda call: is_send(call) and f"answer to {name}" in json.dumps(call.body)

        doubtful = lark.hold("*", done=True, when=answering("doubtful"))
        owed = lark.drop("*", times=None, when=answering("owed"))
        for name, fault in (("owed", owed), ("doubtful", doubtful)):
            self._ask("say", name)
            wait_until(lambda fault=fault: fault.calls, f"the answer to {name}", PATIENCE)
        return [doubtful, owed]
