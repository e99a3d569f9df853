"""A test that asks for a `reader` follows the page that its `follows` mark names, to its last example."""

from contextlib import closing

import pytest

from longwatch.store.database import open_store
from tests.docs.reader import Reader
from tests.support.waiting import wait_until


def pytest_configure(config):
    config.addinivalue_line("markers", "follows(page): runs every example on this page of the manual")


@pytest.fixture
def reader(request, cli, default_review):
    return Reader(request.node.get_closest_marker("follows").args[0], cli)


@pytest.fixture
def stored(home):
    """Gives the first such row, once the store has one."""

    def first(kind, where="TRUE"):
        with closing(open_store(home)) as store:
            return wait_until(lambda: store.read(lambda tx: tx.first(kind, where)), where)

    return first


@pytest.fixture
def telegram():
    from longwatch.testing.telegram import Behaviour, Telegram

    with Telegram(Behaviour(rate_limits=False)) as simulator:
        yield simulator


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if reader := item.funcargs.get("reader"):
        assert not reader.left, f"nothing runs this example in {reader.page}: {reader.left[0]}"
    return result
