"""Running a project's `setup` command, once in each new worktree."""

from msgspec.structs import replace

from longwatch.errors import Code, Conflict
from longwatch.home import Home
from longwatch.operations.goal_folder import describe
from longwatch.sandbox.commands import run_command
from longwatch.sandbox.confinement import Confinement
from longwatch.text import one_line

_SECONDS = 1800


async def set_up(home: Home, command: str | None, confinement: Confinement, fresh: bool) -> None:
    """`fresh` if the folder has just been made. A set-up that failed or was cut short runs again."""
    if command is None:
        return
    done = home.state / "set-up" / "-".join(confinement.folder.relative_to(home.work).parts)[:200]
    if fresh:
        done.unlink(missing_ok=True)
    if done.exists():
        return
    confinement = replace(confinement, write=True, network=True)
    result = await run_command(command, confinement, timeout=_SECONDS, keep_caches=True)
    if result.refusal:
        raise result.refusal
    if not result.passed:
        output = one_line(describe(result, _SECONDS)[-300:], 300)
        message = "`{}` failed ({}); fix `setup` in longwatch.toml"
        raise Conflict(Code.SETUP_FAILED, message, one_line(command), output)
    done.parent.mkdir(exist_ok=True)
    done.touch()
