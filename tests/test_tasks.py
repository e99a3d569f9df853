"""Every task has an owner, and no failure goes unseen."""

import asyncio

import pytest

from longwatch.errors import Unavailable
from longwatch.tasks import background, first_of, retrying, together


async def fail(error):
    raise error


async def hang(ended):
    try:
        await asyncio.Event().wait()
    finally:
        ended.append(True)


async def test_the_first_failure_is_raised_and_every_other_is_logged(caplog):
    with pytest.raises(KeyError, match="first"):
        async with background(fail(KeyError("first")), fail(ValueError("second"))):
            await hang([])

    assert "ValueError: second" in caplog.text


@pytest.mark.parametrize("join", [together, first_of])
async def test_a_failure_ends_the_other_task_before_it_is_raised(join):
    ended = []

    with pytest.raises(KeyError):
        await join(hang(ended), fail(KeyError()))

    assert ended == [True]
    assert not asyncio.current_task().cancelling()


async def test_the_first_result_ends_the_other_task():
    ended = []

    assert await first_of(hang(ended), asyncio.sleep(0, "done")) == "done"
    assert ended == [True]


async def test_a_passing_failure_is_retried_and_logged_once_and_any_other_is_raised(caplog):
    failures = iter([*(Unavailable("store_busy", "the store is busy") for _ in range(3)), KeyError()])

    with pytest.raises(KeyError):
        await retrying("writing", lambda: fail(next(failures)), lambda error: type(error) is Unavailable, 0)

    assert caplog.messages == ["writing: the store is busy"]
