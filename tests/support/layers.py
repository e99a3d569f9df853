"""Layers with and without overlays, and an owner who acts in the middle of a turn."""

import os
import threading

import pytest

from longwatch.testing.model import Hold, Shell
from tests.support.waiting import wait_until


@pytest.fixture(params=["overlays", "copies"])
def screens(request):
    """Runs the test both ways."""
    os.environ["LONGWATCH_OVERLAYS"] = str(int(request.param == "overlays"))
    return request.param


class Meanwhile:
    """`step` holds an agent's script for as long as the block `with meanwhile:` takes."""

    def __init__(self, model):
        self._reached, self._over = threading.Event(), threading.Event()
        self._model = model
        self.step = Hold(self._over, Shell("true"))

    def around(self, script):
        def noticing(request):
            if (step := script(request)) is self.step:
                self._reached.set()
            return step

        self._model.script = noticing

    def __enter__(self):
        wait_until(self._reached.is_set, "the agent's turn")

    def __exit__(self, *_):
        self._over.set()


@pytest.fixture
def meanwhile(model):
    return Meanwhile(model)
