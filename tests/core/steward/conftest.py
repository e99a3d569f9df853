"""The steward's rules, played in the store with no host."""

import msgspec
import pytest

from longwatch.core.base import owner_routes
from longwatch.core.base import workspaces as places
from longwatch.core.base.actors import OWNER
from longwatch.core.base.goal_parts import ChangedFile, Files, Start
from longwatch.core.base.lookup import get
from longwatch.core.base.model import ConversationSpec, Folder, Goal, Turn, TurnKind, Workspace
from longwatch.core.base.outbox import Reply
from longwatch.core.base.slash import parse_command
from longwatch.core.base.values import Route
from longwatch.core.dispatch import dispatch, runners
from longwatch.core.goals import attempts, evidence
from longwatch.core.goals.attempts import Finished, Started
from longwatch.core.goals.final import passes
from longwatch.core.goals.report.facts import Report
from longwatch.core.steward import delegations
from longwatch.core.turns import conversations, turns
from longwatch.core.turns.turns import Ending
from longwatch.runner.chat.steward import delegation_spec
from longwatch.runner.chat.steward_commands import obey
from longwatch.settings import Settings
from tests.support.repositories import repository


class Desk:
    """One steward conversation on the channel "phone", one runner, and the workspace shop."""

    def __init__(self, store, home, code):
        self.store, self.home, self.settings = store, home, Settings(review=False)
        self.code = code  # a repository, with a folder for each workspace
        self.runner = store.write(runners.register, home.machine, 1, 0.0, True, ["codex"], 10**6).id
        store.write(runners.offer, self.runner, ["codex"], ["phone"])
        store.write(owner_routes.set_route, "phone", "dm")
        self.add_workspace("shop")
        self.conversation = store.write(
            conversations.start_conversation, OWNER, ConversationSpec(kind="steward")
        ).id
        self._messages = 0

    def add_workspace(self, name, **stored):
        (self.code / name).mkdir(exist_ok=True)
        folder = Folder(workspace=name, machine=self.home.machine, dir=str(self.code / name), path="")
        self.store.write(places.add_workspace, OWNER, Workspace(id=name, **stored), folder)

    def ask(self, text="fix it", sent=None):
        """The owner's next message, as a running turn."""
        if current := self.store.read(conversations.running, self.conversation):
            self.store.write(turns.end_turn, current.id, Ending())
        self._messages += 1
        route = Route("phone", "dm", f"m{self._messages}")
        self.store.write(conversations.send, OWNER, self.conversation, text, route=route, sent=sent)
        return self.store.write(dispatch.take_chat_turn, self.runner, self.conversation)[0]

    def command(self, text, sent=None):
        turn = self.ask(text, sent)
        self.store.write(obey, self.home, turn.id, parse_command(text))
        return self.store.read(get, Turn, turn.id).text

    def spec(self, objective="fix the app", workspace="shop"):
        return self.store.read(
            delegation_spec, self.home, self.settings, workspace, objective, ("make test",)
        )

    def delegate(self, objective="fix the app", workspace="shop", turn=None):
        spec = self.spec(objective, workspace)
        return self.store.write(delegations.delegate, self.settings, (turn or self.ask()).id, spec).goal.id

    def advance(self, goal):
        """Start the goal's next turn that has an agent, if one is due."""
        turn = self.store.write(dispatch.advance_goal, self.runner, goal).turn
        if turn and turn.kind is TurnKind.CHECK:
            self.store.write(attempts.place_goal, turn.id, f"/trees/{goal}", f"longwatch/{goal}")
            self.end(turn, Started(Start("before", checks_passed=False)))
            return self.advance(goal)
        return turn

    def end(self, turn, attempt=None, error=None):
        self.store.write(attempts.end_goal_turn, turn.id, Ending(error=error), attempt)

    def finish(self, goal, summary="fixed the app"):
        turn = self.advance(goal)
        for check in (checks := evidence.goal_checks(self.goal(goal))):
            passed = evidence.CheckResult(check, True, 0, "ok", 1.5)
            self.store.write(evidence.record, goal, turn.todo, turn.id, "after", passed)
        self.store.write(passes.record, self.goal(goal), "after", checks)
        files = Files(1, (ChangedFile("app.txt", "modified"),))
        self.end(turn, Finished(snapshot="after", summary=summary, files=files))

    def goal(self, id):
        return self.store.read(get, Goal, id)

    def goals(self):
        return self.store.read(lambda tx: tx.all(Goal, "TRUE ORDER BY number"))

    def replies(self, kind):
        return self.store.read(lambda tx: tx.all(Reply, "kind = ? ORDER BY number", kind))

    def returns(self):
        return [msgspec.convert(reply.content, Report) for reply in self.replies("return")]

    def entered(self):
        """The returns in the steward's conversation."""
        return self.store.read(lambda tx: tx.all(Turn, "kind = 'return' ORDER BY number"))


@pytest.fixture
def desk(store, home, tmp_path):
    return Desk(store, home, repository(tmp_path / "code", {"README": "code"}))
