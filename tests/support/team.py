"""An App that olive owns, her DM, and a topic group that ann and bob may use on the workspace `shop`."""

import asyncio
import os
import threading

from longwatch.channels.registry import serve_channels
from longwatch.channels.shared.alerts import run_alerts
from longwatch.core.base import attention, workspaces
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import Folder, Turn, Workspace
from longwatch.core.base.outbox import Reply
from longwatch.core.channels import bindings, deliveries
from longwatch.core.channels.grants import App
from longwatch.runner.loop import open_runner
from longwatch.secrets import write_secret
from longwatch.settings import load_settings
from longwatch.store.database import open_store
from longwatch.tasks import background
from tests.support.repositories import repository
from tests.support.waiting import wait_until


class Team:
    def __init__(self, lark, app, home, cli, shop):
        self.lark, self.app, self.home, self.cli = lark, app, home, cli
        self.shop = repository(shop, {"README.md": "The shop.\n"})
        self.store = open_store(home)
        self.group, self.dm = lark.add_group("Team", app), lark.dm(app, "olive")
        self._thread = None
        folder = Folder(workspace="shop", machine=home.machine, dir=str(shop), path=os.environ["PATH"])
        self.store.write(workspaces.add_workspace, OWNER, Workspace(id="shop"), folder)
        stored = App(id=app.id, base_url=lark.url, owner=app.open_id("olive"), bot=app.bot_id)
        write_secret(home, stored.secret_name, app.secret)
        self.store.write(bindings.add_app, OWNER, stored)
        self.bind(self.group)

    def bind(self, chat, allow=("ann", "bob"), workspace="shop", **options):
        people = [name if name == "all" else self.app.open_id(name) for name in allow]
        binding = self.store.write(
            bindings.bind, OWNER, self.app.id, chat.id, workspace, allow=people, **options
        )
        wait_until(lambda: self.store.read(lambda tx: tx.now) > binding.created + 0.002)  # Lark counts in ms
        return binding

    def unbind(self, chat):
        self.store.write(bindings.unbind, OWNER, self.app.id, chat.id)

    # Serving

    def start(self):
        """Serve on a thread of this process."""
        ready = threading.Event()

        async def serve():
            stopping, loop, store = asyncio.Event(), asyncio.get_running_loop(), open_store(self.home)
            self._stop = lambda: loop.call_soon_threadsafe(stopping.set)
            ready.set()
            try:
                async with (
                    open_runner(self.home, load_settings(self.home), store, serving=True) as runner,
                    background(serve_channels(runner), run_alerts(runner)),
                ):
                    await stopping.wait()
            finally:
                store.close()

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], name="serve")
        self._until_connected(lambda: (self._thread.start(), ready.wait()))

    def stop(self):
        if self._thread:
            if self._thread.is_alive():
                self._stop()
            self._thread.join()
            self._thread = None

    def serve(self, **options):
        """Start a real `longwatch serve`, which the caller may `kill()`."""

        def start():
            command = self.cli.start("serve", "--port", "0", "--json", **options)
            assert '"error"' not in command.first_line(), command
            return command

        return self._until_connected(start)

    def close(self):
        self.stop()
        self.cli.close()
        self.store.close()

    def _until_connected(self, start):
        earlier, heard = self.lark.connections(self.app), self._heard()
        started = start()
        self.lark.wait_for(lambda: set(self.lark.connections(self.app)) - set(earlier))
        wait_until(lambda: self._heard() > heard, "the backfill")
        return started

    def _heard(self):
        return self.store.read(lambda tx: tx.value("SELECT heard FROM apps WHERE id = ?", self.app.id))

    # Acting. Each returns once longwatch has stored the event.

    def say(self, where, sender, content, **options):
        message = self.lark.say(where, sender, content, **options)
        if options.get("push", True):
            self.lark.wait_for_ack(message)
        return message

    def topic(self, text, sender="ann", **options):
        """Open a Topic that mentions the bot. With no text it gets the help, and needs no host."""
        return self.say(self.group, sender, text, at=[self.app], **options)

    def replay(self, message, **changes):
        self.lark.wait_for_ack(self.lark.push_message(message, **changes)[0])

    def press(self, card, person, button):
        """The toast."""
        return self.lark.wait_for_ack(self.lark.press(card, person, button)).answer["toast"]["content"]

    # Looking

    def said(self, where=None):
        return [message.text for message in self.lark.bot_messages(where)]

    def card_with(self, button):
        """The latest card with that button, once longwatch knows it for its own."""
        card = self.lark.wait_for(
            lambda: [each for each in self.lark.bot_messages() if button in each.buttons]
        )[-1]
        wait_until(lambda: self.store.read(deliveries.reply_shown_by, f"lark:{self.app.id}", card.id))
        return card

    def turns(self):
        return self.store.read(lambda tx: tx.all(Turn, "TRUE ORDER BY number"))

    def replies(self, kind=None):
        found = self.store.read(lambda tx: tx.all(Reply, "TRUE ORDER BY number"))
        return [reply for reply in found if kind in (None, reply.kind)]

    def attention(self):
        return self.store.read(attention.list_attention).items

    def settle(self):
        """Wait until no turn is unfinished and no reply is owed."""
        busy = "SELECT 1 FROM turns WHERE ended IS NULL UNION SELECT 1 FROM outbox WHERE state = 'owed'"
        wait_until(lambda: not self.store.read(lambda tx: tx.value(busy)), "the work to settle")
