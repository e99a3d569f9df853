"""What people do in a chat. Each public method of `Person` after `send` is one of the plan's episodes."""

import itertools
import random
import threading

from campaign.agents import hang, sleeper
from campaign.chats import Chats, Message
from campaign.checker import Asked, kind_of
from campaign.service import within
from campaign.stage import Stage
from longwatch.testing.model import Cut, Fail, Hold, Say, Shell, Step

_DELIVERY = 10  # seconds
_numbers = itertools.count(1)
Sent = tuple[Asked, Message]


def new_name() -> str:
    return f"ask-{next(_numbers)}"


class Person:
    def __init__(self, stage: Stage, chats: Chats, name: str, dice: random.Random) -> None:
        self._stage, self._name, self._dice, self._chats = stage, name, dice, chats
        self._root: Message | None = None
        self._waiting: list[Sent] = []
        self._last_stop: Message | None = None

    @property
    def _lacks_topic(self) -> bool:
        return self._chats.seats[self._name].topics and self._root is None

    def send(self, *steps: Step, name: str = "", command: str = "", push: bool = True) -> Sent:
        """The agent takes `steps`, and then answers."""
        stage, chats, name = self._stage, self._chats, name or new_name()
        stage.agents.chats[name] = steps
        targets = tuple(asked.name for asked, message in self._waiting if not stage.outcomes(message))
        text = command.replace("/", chats.scene.app.kind.prefix) or f"Please see to {name}"
        message = chats.say(self._name, self._root, text, push)
        if self._lacks_topic:
            self._root = message
        stop, place = command == "/stop", chats.place_of(message)
        asked = Asked(name=name, id=message.id, place=place, stop=stop, targets=targets * stop)
        stage.asked.append((asked, message, chats))
        stage.counts[f"requests on {chats.name}"] += 1
        self._waiting.append((asked, message))
        if stop:
            self._last_stop = message
        return asked, message

    def wait(self, *messages: Sent) -> None:
        """For the outcomes of these, or of all."""
        stage, awaited = self._stage, messages or self._waiting
        within(stage.patience, lambda: all(stage.outcomes(message) for _, message in awaited))
        self._waiting = [sent for sent in self._waiting if sent not in awaited]

    def ask(self) -> None:
        self.wait(self.send())

    def burst(self) -> None:
        self.wait(self.send(), self.send(), self.send())

    def use_shell(self) -> None:
        self.wait(self.send(Shell("date >> notes.txt; cat README.md")))

    def break_model(self) -> None:
        self.wait(self.send(self._dice.choice([Fail(500), Fail(429), Cut()])))

    def command(self) -> None:
        if self._lacks_topic:
            self.ask()
        self.wait(self.send(command=self._dice.choice(["/status", "/help"])))

    def move(self) -> None:
        """To a new conversation, with a second message close behind the first."""
        self._root = None
        self.wait(self.send(command="" if self._lacks_topic else "/new"), self.send())

    def stop(self) -> None:
        """A turn that hangs, one queued behind it, the stop, and at once a newer request."""
        stage, name = self._stage, new_name()

        def sleepers() -> dict:
            return {each: words for each, words in stage.processes().items() if words[1:] == [sleeper(name)]}

        hanging = self.send(hang(name), Hold(), name=name)
        self._until_begun(hanging)
        if not within(stage.patience, lambda: stage.outcomes(hanging[1]) or sleepers(), pause=0.2):
            stage.crashes.append(f"the command of {name} never started")
        self.send()
        stop, newer = self.send(command="/stop"), self.send()
        self.wait(stop)
        stage.note_leftovers(sleepers(), f"the receipt for {stop[0].name}")
        self.wait(newer)
        self._waiting.clear()

    def stop_late(self) -> None:
        """A stop that was written when nothing ran, and arrives during a newer turn."""
        if self._lacks_topic:
            self.ask()
        stop = self.send(command="/stop", push=not self._chats.REORDERS)
        if not self._chats.REORDERS:  # so it can come late only by coming again
            self.wait(stop)
        self._push_during_a_turn(stop[1])

    def stop_early(self) -> None:
        """A stop that arrives before the request that it is meant for, which would never end."""
        if not self._chats.REORDERS:
            self.stop_late()
            return
        if self._lacks_topic:
            self.ask()
        late = self.send(Hold(), push=False)
        self.wait(stop := self.send(command="/stop"))
        self._chats.simulator.push_message(late[1])
        # A catch-up may have fetched both in order, and then the receipt speaks for the request.
        if all(kind_of(receipt.text) != "stopped" for receipt in self._stage.outcomes(stop[1])):
            self.wait(late)
        self._waiting.clear()

    def replay_stop(self) -> None:
        if self._last_stop:
            self._push_during_a_turn(self._last_stop)
        else:
            self.stop_late()

    def _push_during_a_turn(self, stop: Message) -> None:
        stage, name, go = self._stage, new_name(), threading.Event()
        self._until_begun(self.send(Hold(go, Say(f"The answer to {name}.")), name=name))
        self._chats.simulator.push_message(stop)
        within(_DELIVERY, lambda: self._chats.scene.is_taken(stop))  # a fault may lose it
        within(stage.patience, lambda: stage.outcomes(stop))
        go.set()
        self.wait()

    def _until_begun(self, sent: Sent) -> None:
        stage = self._stage
        within(stage.patience, lambda: stage.agents.begun[sent[0].name] or stage.outcomes(sent[1]))
