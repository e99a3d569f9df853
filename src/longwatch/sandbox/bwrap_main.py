"""Stands between Codex and bubblewrap, to add what a Codex profile can't say.

    python -I -S bwrap_main.py BWRAP EXTRAS ARGUMENTS...

EXTRAS is a list of the names below, with commas. ARGUMENTS are Codex's: bubblewrap's options, `--`, those of
Codex's helper inside the sandbox, `--`, and the command. This runs before every command, so it imports next
to nothing: even `os` would cost a tenth of its time.
"""

import posix
import sys

OVERLAY = "overlay"  # /tmp shows what is there, and takes writes that last as long as the command
SIGNALS = "signals"  # undo the ignored SIGPIPE that Codex hands down
SOCKETS = "sockets"  # the command may use Unix sockets
FENCE = "fence"  # but only its own, and those that it was granted

_NO_SOCKETS = '"dangerouslyAllowAllUnixSockets":false'
_FENCE_SCRIPT = __file__.replace("bwrap_main.py", "fence_main.py")


def _with_temp(options: list[str], needed: list[str], overlay: bool) -> list[str]:
    """Comes just after the root's mounts, so that Codex's rules for paths in /tmp are laid over it."""
    at = options.index("--dev") + 2
    mounts = ["--tmpfs", "/tmp"]
    if overlay:
        mounts = ["--overlay-src", "/tmp", "--tmp-overlay", "/tmp"]
        # Around the workspace, a write that seemed to succeed would mislead.
        for name in sorted({path.split("/")[2] for path in needed if path.startswith("/tmp/")}):
            if not name.startswith("codex-daemon-"):  # which Codex hides
                mounts += ["--ro-bind-try", f"/tmp/{name}", f"/tmp/{name}"]
    return [*options[:at], *mounts, *options[at:]]


def _rewritten(extras: list[str], files: list[str], sockets: list[str], arguments: list[str]) -> list[str]:
    first = arguments.index("--")
    second = arguments.index("--", first + 1)
    options, helper, command = arguments[:first], arguments[first : second + 1], arguments[second + 1 :]

    shows_all = options[options.index("--dev") - 3 :][:3] == ["--ro-bind", "/", "/"]
    if OVERLAY in extras or not shows_all:
        options = _with_temp(options, [*options, *helper, *sockets], overlay=shows_all)
    for file in files:
        options += ["--bind-try", file, file]
    if SOCKETS in extras:
        # Here and not in the profile, so that a command which Codex starts without us has none.
        helper = [part.replace(_NO_SOCKETS, _NO_SOCKETS.replace("false", "true")) for part in helper]
    if FENCE in extras:
        command = [sys.executable, "-I", "-S", _FENCE_SCRIPT, *sockets, "--", *command]
    elif SIGNALS in extras:
        command = ["/usr/bin/env", "--default-signal=PIPE,XFSZ", *command]
    return [*options, *helper, *command]


def _paths(lines: bytes) -> list[str]:
    return [line.decode(sys.getfilesystemencoding(), "surrogateescape") for line in lines.splitlines()]


def main(bwrap: str, extras: str, *arguments: str) -> None:
    env = dict(posix.environ)
    files, sockets = _paths(env.pop(b"LONGWATCH_FILES")), _paths(env.pop(b"LONGWATCH_SOCKETS"))
    # These two were changed for Codex's sake.
    env[b"TMPDIR"] = env.pop(b"LONGWATCH_TMPDIR")
    env[b"PATH"] = b":".join(part for part in env[b"PATH"].split(b":") if b"/longwatch-bwrap-" not in part)
    posix.execve(bwrap, [bwrap, *_rewritten(extras.split(","), files, sockets, list(arguments))], env)


if __name__ == "__main__":
    main(*sys.argv[1:])
