"""Running asyncio tasks so that each has an owner and no failure goes unseen."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from typing import Any, ParamSpec, TypeVar

from longwatch.abandoning import Abandoned, unwanted
from longwatch.errors import LongwatchError

A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")
log = logging.getLogger("longwatch")


def log_failure(what: str, error: BaseException) -> None:
    """Log a refusal as one line, and a fault of our own with its traceback."""
    if isinstance(error, LongwatchError):
        log.warning("%s: %s", what, error)
    else:
        log.error("%s failed", what, exc_info=error)


@asynccontextmanager
async def background(*work: Coroutine[Any, Any, object]) -> AsyncIterator[asyncio.TaskGroup]:
    """Run `work` beside the block and cancel it afterwards. Tasks added to the group are waited for.

    A failure ends them all. The first is raised bare, for callers to catch, and the others are logged.
    """
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in work]
            yield group
            for task in tasks:
                task.cancel()
    except BaseExceptionGroup as failures:
        first, *others = failures.exceptions
        for other in others:
            log_failure("a task beside one that had failed", other)
        raise first from first.__cause__


class OwnedTasks(set[asyncio.Task[Any]]):
    """The unfinished tasks of an object that starts them from callbacks, where no task group fits."""

    def start(self, work: Coroutine[Any, Any, A]) -> asyncio.Task[A]:
        task = asyncio.create_task(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    async def cancel(self) -> None:
        """Cancel them, and wait until they have ended."""
        for task in self:
            if not task.cancelling():  # a second cancellation would cut its clean-up short
                task.cancel()
        if self:
            await asyncio.wait(self)


async def together(first: Coroutine[Any, Any, A], second: Coroutine[Any, Any, B]) -> tuple[A, B]:
    """Run both and give both results. If one fails, the other is cancelled and awaited."""
    async with background() as group:
        tasks = group.create_task(first), group.create_task(second)
        await asyncio.wait(tasks)
    return tasks[0].result(), tasks[1].result()


async def first_of(first: Coroutine[Any, Any, A], second: Coroutine[Any, Any, B]) -> A | B:
    """Give the result of whichever ends first. The other is cancelled and awaited."""
    async with background() as group:
        tasks = group.create_task(first), group.create_task(second)
        for other in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[1]:
            other.cancel()
    return tasks[1].result() if tasks[0].cancelled() else tasks[0].result()


async def to_the_end(work: Coroutine[Any, Any, A]) -> A:
    """Run `work`, and put off a cancellation until it is done."""
    task = asyncio.create_task(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def on_thread(work: Callable[P, A], /, *args: P.args, **kwargs: P.kwargs) -> A:
    """Run blocking `work`. A cancellation waits for it to end, or to reach a point where it can give up."""
    cancelled, context = threading.Event(), copy_context()
    context.run(unwanted.set, cancelled)
    task = asyncio.create_task(asyncio.to_thread(work, *args, **kwargs), context=context)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        cancelled.set()
        with suppress(Abandoned):
            await task
        raise


async def retrying(
    what: str, step: Callable[[], Awaitable[A]], passes: Callable[[Exception], bool], pause: float = 1
) -> A:
    """Run `step` again after each failure that `passes`. A failure that repeats is logged once."""
    last = None
    while True:
        try:
            return await step()
        except Exception as error:
            if not passes(error):
                raise
            if repr(error) != last:
                log_failure(what, error)
            last = repr(error)
        await asyncio.sleep(pause)


async def wait_at_most(seconds: float | None, event: asyncio.Event) -> None:
    """Wait until the event is set or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
