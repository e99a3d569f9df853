"""A store on each database, with a clock that moves only when the test says so."""

import pytest

from longwatch.store.database import Store, backend_at


class Clock:
    def __init__(self, now=1_900_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, home):
    """A new store's URL, on each database in turn. Give it to a command as LONGWATCH_DATABASE_URL."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return f"sqlite://{home.database}"


@pytest.fixture
def store(store_url, clock):
    """`tx.now` is `clock.now`."""
    opened = Store(backend_at(store_url), clock)
    yield opened
    opened.close()
