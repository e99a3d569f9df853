"""Finishing something whose checks must run first."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from longwatch.cli.output import fail, say
from longwatch.cli.session import Session
from longwatch.operations.finish import CheckFailed

T = TypeVar("T")


def after_checks(
    session: Session, finishing: Coroutine[Any, Any, T], show: Callable[[Session, T], None]
) -> int:
    try:
        show(session, asyncio.run(finishing))
    except CheckFailed as error:
        if not session.json:
            say(error.output)
        return fail(session, error.code, error.message, 1, {"output": error.output})
    return 0
