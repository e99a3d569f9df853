"""Starts a program in a new sandbox. Every agent's command and every check comes through here."""

import asyncio
import re
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import Code, NotFound, Unavailable
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.keeper import LINE_LIMIT, Keeper
from longwatch.sandbox.layout import Guard, Layout
from longwatch.sandbox.links import without_diverted
from longwatch.sandbox.pipes import Input
from longwatch.sandbox.plan import plan
from longwatch.sandbox.preludes import Prelude
from longwatch.texts import Action, Phrase

if sys.platform == "linux":
    from longwatch.sandbox.linux.bwrap import Bubblewrap as Way
    from longwatch.sandbox.linux.bwrap import own_preludes, ways
else:
    from longwatch.sandbox.macos import Seatbelt as Way
    from longwatch.sandbox.macos import ways

START_LIMIT = 60.0  # seconds

# The dot proves that the sandbox came up, so a machine that works pays for no other probe.
_ANNOUNCE = 'printf . && exec "$@"'


class Program(Struct, frozen=True, kw_only=True):
    """What a sandbox runs. The sandbox ends when it does."""

    command: Sequence[str]
    files: Sequence[Path] = ()  # what it needs in order to start, shown even to a guest
    env: Mapping[str, str] = {}  # laid over the confinement's variables
    stdin: Input = True
    one_stream: bool = False  # its standard error joins its output, in the order of writing
    init: bool = False  # it reaps orphans, so it can be process 1, which no command can kill
    keep_caches: bool = False  # later sandboxes of this folder and scratch folder see what it cached
    limit: int = LINE_LIMIT  # of a line of its output
    on_refusal: Callable[[str], object] = lambda _: None  # hears each domain that our proxy refuses it
    channels: Sequence[int] = ()  # open files that it inherits


class _NoStart(Exception):
    """The sandbox did not start. Its message is what the sandbox said."""


class _Killed(_NoStart):
    """Its keeper was, which says nothing of whether it can start."""


async def start_sandbox(program: Program, confinement: Confinement) -> Keeper:
    """Return once the sandbox is up. If it can't be, the `LongwatchError` says what to do."""
    if not confinement.folder.is_dir():
        raise NotFound(Code.SANDBOX, "the folder {} is gone; restore it and try again", confinement.folder)
    if not (preludes := _preludes(program, confinement)):
        return await _start_somehow(program, confinement)
    with ExitStack() as ours:
        with ExitStack() as theirs:
            channels: list[socket.socket] = []
            for prelude in reversed(preludes):
                near, far = prelude.open_channel()
                channels.insert(0, ours.enter_context(near))
                program = replace(
                    program,
                    command=[*prelude.command(theirs.enter_context(far)), *program.command],
                    files=[*program.files, *prelude.files],
                    channels=[*program.channels, far.fileno()],
                )
            keeper = await _start_somehow(program, confinement)
        try:
            for prelude, channel in zip(preludes, channels, strict=True):
                await prelude.attend(keeper, channel)
        except BaseException as error:
            await keeper.close()
            if isinstance(error, OSError):
                message = "the sandbox's ports or services could not be set up ({}); try again"
                raise Unavailable(Code.SANDBOX, message, error) from None
            raise
    return keeper


def _preludes(program: Program, confinement: Confinement) -> list[Prelude]:
    """List what runs before the program. Services come last: they need the network, and must be fenced."""
    preludes: list[Prelude] = []
    if sys.platform == "linux":
        preludes += own_preludes(confinement)
    granted = bool(confinement.domains or confinement.ports) and not confinement.network
    if (granted or confinement.services) and sys.platform != "linux":
        raise Unavailable(
            Code.SANDBOX,
            "{} and [[service]] need Linux; leave them out",
            Action(Phrase("allowed domains, allowed ports"), "--allow-domain, --allow-port"),
        )
    if granted:
        from longwatch.sandbox.network.gateway import Gateway  # most sandboxes need neither

        preludes.append(Gateway(confinement, program.on_refusal))
    if confinement.services:
        from longwatch.sandbox.services import Services

        preludes.append(Services(confinement))
    return preludes


async def _start_somehow(program: Program, confinement: Confinement) -> Keeper:
    complaints: dict[tuple[bool, bool], str] = {}
    for way in ways(confinement):
        try:
            return await _start_in(way, program, confinement)
        except _NoStart as failure:
            # Best is the word of a way that does work; worst, of a program that is missing or too old.
            telling = not re.search("Unknown option|No such file.*bwrap'$", str(failure))
            complaints[await asyncio.to_thread(way.works), telling] = way.explain(str(failure))
    raise Unavailable(Code.SANDBOX, complaints[max(complaints)])


async def _start_in(way: Way, program: Program, confinement: Confinement) -> Keeper:
    def draw_up() -> Layout:
        means = way.means(program.files)
        layout = plan(confinement, means, keep_caches=program.keep_caches)
        mounts = without_diverted(layout.mounts, means.programs)
        return replace(layout, mounts=mounts, env={**layout.env, **program.env})

    layout = await asyncio.to_thread(draw_up)
    try:
        return await _start(way, layout, program, confinement.state)
    except _NoStart as failure:
        if (changed := await asyncio.to_thread(draw_up)) == layout and not isinstance(failure, _Killed):
            raise
    # Its keeper was killed, or a path went away between the plan and its mount.
    return await _start(way, changed, program, confinement.state)


async def _start(way: Way, layout: Layout, program: Program, state: Path) -> Keeper:
    command = ["/bin/sh", "-c", _ANNOUNCE + " 2>&1" * program.one_stream, "sh", *program.command]
    try:
        with ExitStack() as opened:
            call = way.build(layout, command, program.init, opened)
            keeper = await Keeper.start(
                call.command,
                folder=layout.folder,
                env=call.env,
                state=state,
                guards=[str(mount.path) for mount in layout.mounts if isinstance(mount, Guard)],
                files=(*call.files, *program.channels),
                locks=call.locks,
                stdin=program.stdin,
                limit=program.limit,
            )
    except (PermissionError, FileNotFoundError) as error:  # no layer fits here, or a path or program is gone
        raise _NoStart(error) from None
    try:
        async with asyncio.timeout(START_LIMIT):
            if not await keeper.stdout.read(1):
                said = (await keeper.stderr.read()).decode(errors="replace")
                await keeper.wait()
                raise (_Killed if keeper.was_killed else _NoStart)(said)
    except BaseException as error:
        await keeper.close()
        if isinstance(error, TimeoutError):
            message = "the sandbox hung as it started; check this machine's mounts"
            raise Unavailable(Code.SANDBOX, message) from None
        raise
    way.started(layout)
    return keeper
