"""What the user does with the new program, on the work that the old one left."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from acceptance.harness import Finding, none_of
from acceptance.upgrade.answers import differences
from acceptance.upgrade.history import BIG, CHEATS, KILLED, LARGE, UNTRACKED, History
from acceptance.upgrade.stage import PATIENCE, Stage
from longwatch.testing.scenes import OWNER
from tests.support.api import Service
from tests.support.repositories import git, read, write
from tests.support.waiting import wait_until

_WHOLE = "begun\nended\n"
_OWNERS = {"README": "A shop.\nEdited while longwatch was down.\n"}
_GOAL_PAGES = ("", "/report", "/todos", "/timeline", "/checks", "/spending", "/notes", "/edit", "/diff")


def _flaws(folder: Path, *jobs: str) -> list[str]:
    """How the folder differs from one where each job was begun once and ended once."""
    files = read(folder)
    due = UNTRACKED | ({"big.bin": BIG} if folder.name in LARGE else {})
    for job in jobs:
        due |= {f"{job}.txt": _WHOLE, f"made/{job}": "new\n", f"stale/{job}": None}
    flaws = [f"{name} is {files.get(name)!r:.100}" for name, text in due.items() if files.get(name) != text]
    return flaws or [
        f"made/{job} lost its mode" for job in jobs if not (folder / "made" / job).stat().st_mode & 0o100
    ]


class Sequel:
    def __init__(self, stage: Stage, made: History) -> None:
        self.stage, self.new, self.team, self.made = stage, stage.new, stage.team, made

    def run(self) -> Iterator[Finding]:
        made = self.made
        self.stage.agents.upgraded = True
        yield from self._repeat_requests()
        yield from self._finished_goals()
        yield from self._receipts()
        for name in ("monitor", "checking", "due"):
            write(made.folders[name], {"ready": ""})
        write(made.folders["place"], _OWNERS)
        made.asked["missed"] = self.team.ask(OWNER, "job:say:missed", made.asked["opening"], push=False)
        service = Service(self.new, "--port", urlsplit(made.link).port)
        self.api = service.owner
        yield from self._schedule()
        yield from self._tokens(service)
        yield from self._repeat_posts()
        yield from self._unfinished_goals()
        yield from self._cheats()
        yield from self._terminal()
        yield from self._lark()
        yield self._notices()
        yield from self._new_features()
        yield from self._pages(service)
        service.close()
        yield from self._prune()

    def _repeat_requests(self) -> Iterator[Finding]:
        problems = [
            problem
            for words, first in self.made.repeatable
            for problem in differences(first, self.new.json(*words, status=None), " ".join(words[:2]))
        ]
        yield none_of(
            "an old request id gives its first answer", problems, f"{len(self.made.repeatable)} ids"
        )

    def _finished_goals(self) -> Iterator[Finding]:
        goals, folders = self.made.goals, self.made.folders
        write(folders["done"], _OWNERS)
        self.new("goal", "undo", goals["done"])
        left = git(folders["done"], "status", "--porcelain")
        yield Finding(
            "an old goal is undone, and a later edit stays", left == "M README\n?? big.bin", repr(left)
        )
        for name, verb in (("done", "undo"), ("undone", "undo"), ("unapplied", "apply")):
            self.new("goal", verb, goals[name])
            yield none_of(f"`goal {verb}` brings the work of the {name} goal", _flaws(folders[name], name))
        self.new("goal", "undo", goals["hidden"])
        flaws = _flaws(folders["hidden"]) + [file.name for file in folders["hidden"].glob("local.new")]
        yield none_of("an old goal that changed excluded and large files is undone", flaws)
        again = self.new("goal", "apply", goals["applied"], status=None)
        flaws = _flaws(folders["applied"], "applied")
        yield none_of("what was applied is not applied twice", flaws, (again.stdout + again.stderr).strip())

    def _receipts(self) -> Iterator[Finding]:
        for name, status in (("fit", 0), ("unfit", 1)):
            old, new = (
                cli.json("premerge", "--verify", cwd=self.made.folders[name], status=status)
                for cli in (self.stage.old, self.new)
            )
            yield none_of(f"the receipt of the {name} change holds", differences(old, new))

    def _ended(self, goal: str) -> dict:
        def ended() -> dict | None:
            found = self.api.get(f"/goals/{goal}")
            return found if found["state"] != "active" else None

        try:
            return wait_until(ended, goal, PATIENCE)
        except AssertionError:
            return {"outcome": None, "state": self.api.get(f"/goals/{goal}/next")}

    def _verified(self, goal: str) -> list[str]:
        found = self._ended(goal)
        return [] if found["outcome"] == "verified" else [f"it is {found['state']}: {found.get('pause')}"]

    def _schedule(self) -> Iterator[Finding]:
        def started() -> list[str]:
            return [each["goal"] for each in self.api.get("/schedules/s2/history")["items"] if each["goal"]]

        goal = wait_until(started, "the schedule to fire", PATIENCE)[-1]
        self.api.delete("/schedules/s2")
        yield none_of("an old schedule starts a goal, which is verified", self._verified(goal), goal)

    def _tokens(self, service: Service) -> Iterator[Finding]:
        def status(path: str, token: str = "", **options: object) -> int:
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            return httpx.get(service.url + path, headers=headers, **options).status_code

        seen = {name: status("/api/goals", token) for name, token in self.made.tokens.items()}
        seen["browser"] = status("/api/goals", cookies=self.made.cookies)
        seen["link"] = status("/login?" + self.made.link.partition("?")[2])
        due = {"robot": 200, "revoked": 401, "owner": 200, "browser": 401, "link": 200}
        yield Finding("tokens and links are as they were, and a cookie opens nothing", seen == due, str(seen))

    def _unfinished_goals(self) -> Iterator[Finding]:
        goals, folders, claim = self.made.goals, self.made.folders, self.made.claim
        dm = self.team.dm(OWNER)
        self.team.lark.wait_for_connection(self.team.bot, PATIENCE)
        self.team.press(OWNER, dm, self.team.lark.wait_for_message(dm, "Which port?").id, "443")
        self.new("goal", "edit", goals["spent"], "--max-turns", 5)
        write(folders["manual"], {"manual.txt": _WHOLE})
        self.new("todo", "done", claim["todo"]["id"], "--lease", claim["lease"])
        yield none_of("an old lease finishes its manual goal", self._verified(goals["manual"]))
        for name in ("gate", "monitor", "spent", "review", "checking"):
            flaws = self._verified(goals[name]) or _flaws(folders[name], name)
            yield none_of(f"the goal left at `{name}` is verified, with its files once", flaws)
        for name, (_, jobs) in KILLED.items():
            flaws = self._verified(goals[name])
            if self.api.get(f"/goals/{goals[name]}")["branch"] and not flaws:
                self.new("goal", "apply", goals[name])
            flaws += _flaws(folders[name], f"{name}_before", *jobs)
            diff = self.new("goal", "diff", goals[name]).stdout
            flaws += [f"its diff lacks {job}" for job in jobs if f"{job}.txt" not in diff]
            flaws += [f"its diff has {file}" for file in ("local.txt", "big.bin") if file in diff]
            yield none_of(f"the goal killed in `{name}` is verified, with its files once", flaws)
        undone = self.new.json("goal", "undo", goals["place"], status=None)
        left, kept = read(folders["place"]), [file["path"] for file in undone.get("kept", ())]
        held = left["README"] == _OWNERS["README"] and "place_before.txt" not in left
        held = held and not _flaws(folders["place"])
        yield Finding(
            "its undo spans both versions, and keeps the owner's edit",
            held,
            f"kept {kept} {undone.get('error', '')}",
        )

    def _cheats(self) -> Iterator[Finding]:
        for name in CHEATS:
            goal = self.made.goals[name]

            def resting(goal: str = goal) -> str | None:
                reason = self.api.get(f"/goals/{goal}/next")["reason"]
                return reason if reason in ("done", "budget", "gate", "paused") else None

            reason = wait_until(resting, goal, PATIENCE)
            yield Finding(
                f"a check made hollow before the upgrade earns nothing: {name}", reason != "done", reason
            )

    def _repeat_posts(self) -> Iterator[Finding]:
        problems = []
        for path, key, body, first in self.made.posted:
            again = self.api.http.post(path, headers={"Idempotency-Key": key}, json=body or None).json()
            problems += (
                [f"{path}: {again['error']}"] if again.get("error") else differences(first, again, path)
            )
        yield none_of(
            "an old Idempotency-Key gives its first answer", problems, f"{len(self.made.posted)} keys"
        )

    def _new_features(self) -> Iterator[Finding]:
        goals, folders, problems = self.made.goals, self.made.folders, []

        def attempt(*words: object) -> str:
            done = self.new(*words, status=None)
            problems.extend([f"{words}: {done.stderr}"] if done.status else [])
            return done.stdout

        for name in ("undone", "applied"):
            attempt("goal", "continue", goals[name], f"job:killed:{name}_more")
            problems += self._verified(goals[name])
        attempt("goal", "apply", goals["applied"], "--squash")
        for name in ("undone", "applied"):
            problems += _flaws(folders[name], name)
            problems += differences("ended\n", read(folders[name]).get(f"{name}_more.txt"), name)
        todo = self.api.get(f"/goals/{goals['plain']}/todos")["items"][0]["id"]
        problems += [] if "+begun" in attempt("goal", "diff", goals["plain"], "--todo", todo) else ["no diff"]
        attempt(
            "goal",
            "undo",
            goals["done"],
            "--todo",
            self.api.get(f"/goals/{goals['done']}/todos")["items"][0]["id"],
        )
        problems += [file.name for file in folders["done"].glob("done.txt")]
        [topic] = [
            each["id"] for each in self.api.get("/conversations")["items"] if "opening" in each["title"]
        ]
        attempt("conversation", "apply", topic)
        problems += _flaws(folders["shop"], "topic")
        attempt("schedule", "edit", "s1", "--max-turns", 7)
        attempt("goal", "discard", self.made.goals["crew"])
        yield none_of("what is new works on old goals, chats and schedules", problems)

    def _context(self, name: str) -> str:
        """All that the model was given with that message."""
        return next((each.text for each in self.stage.model.requests if f":{name}" in each.prompt), "")

    def _terminal(self) -> Iterator[Finding]:
        chat, folder = self.made.chats["typed"], self.made.folders["typed"]
        answer = self.new.json("chat", "job:write:typed", "--conversation", chat)
        turns = self.api.get(f"/conversations/{chat}/turns")["items"][::-1]
        seen = [turn["error"]["code"] if turn["error"] else turn["text"] for turn in turns]
        due = ["answer to first", "interrupted", "answer to queued", "answer to typed"]
        yield Finding("each message of the terminal's chat has one end", seen == due, str(seen))
        problems = _flaws(folder, "typed") + answer["remarks"]
        problems += [] if "answer to first" in self._context("queued") else ["the history is gone"]
        for path, text in (("attachments", "attached\n"), ("files", "ended\n")):
            problems += differences(text, self.api.http.get(f"/turns/{turns[0]['id']}/{path}/0").text, path)
        yield none_of("it goes on with its history, files and attachments", problems)
        confirmed = self.new.json("chat", "--steward", "/confirm")["text"]
        goal = re.search(r"\bg\d+", confirmed)
        flaws = self._verified(goal[0]) if goal else [confirmed]
        yield none_of("an old proposal is confirmed, and its goal verified", flaws)

    def _lark(self) -> Iterator[Finding]:
        lark, asked = self.team.lark, self.made.asked
        asked["later"] = self.team.ask(OWNER, "job:write:topic", asked["opening"])
        asked["again"] = self.team.ask(OWNER, "job:say:again", self.team.dm(OWNER))
        self.team.repeat(asked["opening"])
        due = {
            f"answer to {name}": 1 for name in ("opening", "waiting", "missed", "topic", "owed", "doubtful")
        }
        due |= {"answer to hello": 1, "answer to again": 1, "interrupted": 1}
        returns = [asked["returned"], asked["delegated"]]
        for where, text in [
            *((None, text) for text in due),
            *((each, "done and verified") for each in returns),
        ]:
            lark.wait_for_message(where, text, PATIENCE)
        wait_until(lambda: not self.api.get("/replies")["total"], "the outbox to empty", PATIENCE)
        said = lark.bot_messages()
        seen = {text: sum(text in each.text for each in said) for text in due}
        yield Finding("each request in Lark has one answer", seen == due, str(seen))
        counts = [sum("done and verified" in each.text for each in lark.bot_messages(one)) for one in returns]
        yield Finding("each delegation returns once", counts == [1, 1], str(counts))
        problems = [f"{each.text!r} can still be stopped" for each in said if "Stop" in each.buttons]
        for name, earlier in (("waiting", "opening"), ("again", "hello")):
            problems += [] if f"answer to {earlier}" in self._context(name) else [f"{name} has no history"]
        shop = self.made.folders["shop"]
        chats = self.api.get("/conversations")["items"]
        [branch] = [each["branch"] for each in chats if "job:file:opening" in each["title"]]
        for name, text in (("opening.txt", "ended"), ("topic.txt", _WHOLE.strip())):
            problems += differences(text, git(shop, "show", f"{branch}:{name}", check=False), name)
        yield none_of("the Topic and the DM go on with their history and branch", problems)

    def _notices(self) -> Finding:
        notices = [json.loads(line) for line in (Path.home() / "notices").read_text().splitlines()]
        counts = Counter(each["id"] for each in notices if not each["possible_repeat"])
        problems = [f"{id} came twice" for id, count in counts.items() if count > 1]
        problems += [f"{field} is gone" for field in notices[0].keys() - notices[-1].keys()]
        return none_of(
            "`on_attention` gets each notice once, with its fields", problems, f"{len(notices)} notices"
        )

    def _pages(self, service: Service) -> Iterator[Finding]:
        paths = ["/", "/goals", "/conversations", "/schedules", "/schedules/s1", "/spending", "/workspaces"]
        for goal in self.made.goals.values():
            paths += [f"/goals/{goal}{page}" for page in _GOAL_PAGES]
            for kind in ("todos", "evidence", "turns"):
                paths += [f"/{kind}/{each['id']}" for each in self.api.get(f"/goals/{goal}/{kind}")["items"]]
        paths += [f"/conversations/{each['id']}" for each in self.api.get("/conversations")["items"]]
        owner = {"Authorization": f"Bearer {self.made.tokens['owner']}"}
        with httpx.Client(base_url=service.url, headers=owner, timeout=PATIENCE) as browser:
            failed = [f"{path}: {code}" for path in paths if (code := browser.get(path).status_code) >= 400]
        yield none_of("every page of the old work opens", failed, f"{len(paths)} pages")

    def _prune(self) -> Iterator[Finding]:
        before = {name: read(folder) for name, folder in self.made.folders.items()}
        said = self.new("db", "prune", "--older-than", "1s").stdout
        changed = [name for name, folder in self.made.folders.items() if read(folder) != before[name]]
        yield none_of("a prune touches none of the owner's files", changed, " ".join(said.split()))
