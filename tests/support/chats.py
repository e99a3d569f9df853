"""Conversations seen from outside the process that runs them."""

import pytest

from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Turn
from longwatch.core.goals import control
from longwatch.core.turns import conversations
from longwatch.operations.start_conversation import ConversationRequest, start_conversation
from longwatch.settings import load_settings
from longwatch.store.database import open_store
from tests.support.goals import detached, sleepers
from tests.support.waiting import wait_until


def obliging(request):
    """Hangs with two stubborn processes if it is told to "hang", and else echoes the message."""
    from longwatch.testing.model import Hold, Say, Shell

    if request.prompt.endswith("hang"):
        return Hold() if request.results else Shell(detached())
    return Say(f"echo {request.prompt}")


class Chats:
    """Stores messages and reads turns as another door would, without the cost of a process for each."""

    def __init__(self, home, folder, cli):
        self.home, self.folder, self.cli = home, folder, cli
        self.store = open_store(home)

    def serve(self, **options):
        service = self.cli.start("serve", "--port", 0, "--json", **options)
        service.first_line()
        return service

    def start(self, write=False, **where):
        request = ConversationRequest(**{"dir": str(self.folder)} | where, write=write)
        settings = load_settings(self.home)
        return self.store.write(start_conversation, OWNER, self.home, settings, request, "cli").id

    def send(self, conversation, text, **options):
        return self.store.write(conversations.send, OWNER, conversation, text, **options).id

    def stop(self, id):
        return self.store.write(control.stop, OWNER, id)

    def turn(self, id):
        return self.store.read(get, Turn, id)

    def ended(self, id):
        wait_until(lambda: self.turn(id).ended, f"the end of {id}")
        return self.turn(id)

    def heard(self, turn):
        """The kinds of its events."""
        sql = "SELECT kind FROM events WHERE turn = ? ORDER BY id"
        return self.store.read(lambda tx: tx.column(sql, turn))


def stubborn(command, count=2):
    """The processes of "hang", once they have all started."""
    wait_until(lambda: len(sleepers(command.pid)) == count, "the agent's processes")
    return sleepers(command.pid)


@pytest.fixture
def chats(home, tmp_path, cli, model):
    model.script = obliging
    opened = Chats(home, tmp_path, cli)
    yield opened
    opened.store.close()
