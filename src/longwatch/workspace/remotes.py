"""Fetching and pushing one branch, with the owner's git credentials or else a token. No hook runs."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlsplit

from longwatch.abandoning import stop_if_unwanted
from longwatch.errors import Code, Forbidden, Unavailable
from longwatch.text import one_line
from longwatch.workspace.git import MOST_ARGUMENTS, Git, split
from longwatch.workspace.owners_git import ask_settings
from longwatch.workspace.repository import Repository

_SECONDS = 900
_SETTINGS = {
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
    "hook.pre-push.enabled": "false",
    "gc.auto": "0",
}
_FROM_VARIABLE = '!f() { echo username=x-access-token; echo "password=$LONGWATCH_GIT_TOKEN"; }; f'
_URLS = r"^remote\..+\.url$"
_FETCH = ("fetch", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-prune", "--refmap=")
_Done = subprocess.CompletedProcess[bytes]


def remote_urls(owner: Repository) -> dict[str, tuple[str, ...]]:
    """Each remote's URL as it is written, and after `insteadOf`."""
    short = {
        value: key.removeprefix("url.").removesuffix(".insteadof")
        for key, value in owner.settings.items()
        if key.endswith(".insteadof")
    }
    listing = ask_settings(owner.reader, "--get-regexp", _URLS)
    written: dict[str, str] = {}
    for key, _, url in (os.fsdecode(entry).partition("\n") for entry in split(listing.stdout)):
        written.setdefault(key.removeprefix("remote.").removesuffix(".url"), url)  # the others are mirrors
    return {
        name: (
            url,
            *(full + url.removeprefix(start) for start, full in short.items() if url.startswith(start)),
        )
        for name, url in written.items()
    }


class Remote:
    """A repository at `url`, for which the owner may have a remote `name`. The token goes only to `url`."""

    def __init__(self, owner: Repository, name: str | None, url: str, token: str) -> None:
        self._owner, self._name, self._url, self._token = owner, name, url, token

    def tip(self, branch: str) -> str | None:
        """The branch's commit, if it exists."""
        ref = f"refs/heads/{branch}"
        pairs = (line.split("\t") for line in os.fsdecode(self._run(["ls-remote"], ref).stdout).splitlines())
        return next((commit for commit, name in pairs if name == ref), None)  # git also lists longer names

    def fetch(self, branch: str, ref: str) -> str | None:
        """Point our own `ref` at the branch as it is now, and give its commit. None if it does not exist."""
        if (tip := self.tip(branch)) is None:
            return None
        (self._owner.common / f"{ref}.lock").unlink(missing_ok=True)  # the caller holds the ref's own lock
        if self._owner.resolve(ref) != tip:
            self._run(_FETCH, f"+refs/heads/{branch}:{ref}")
        self._fill(ref)
        return self._owner.resolve(ref)

    def push(self, commit: str, branch: str, over: str | None) -> bool:
        """Move the branch on from `over`, or make it if that is None. False if it is no longer so."""
        assert over is None or self._owner.contains(commit, over)
        ref = f"refs/heads/{branch}"
        only_that = ["--no-verify", "--no-follow-tags", "--recurse-submodules=no", "--porcelain"]
        done = self._run(["push", *only_that, f"--force-with-lease={ref}:{over or ''}"], f"{commit}:{ref}")
        if not (refusal := _refusal(done)):
            return True
        if self.tip(branch) != over:
            return False
        said = " ".join(re.findall(r"(?m)^remote: *(.*\S)", self._errors(done)))
        message = "the push to {} was refused: {}; change that branch's rules, or the token's permissions"
        raise Forbidden(Code.PUSH_REFUSED, message, branch, one_line(f"{refusal} {said}", 400))

    def rehearse_push(self) -> None:
        """Be let in as for a push, and send nothing. With no ref to match, none could move in any case."""
        self._run(
            ["push", "--dry-run", "--no-verify", "--recurse-submodules=no"],
            "refs/longwatch/none/*:refs/heads/longwatch/*",
        )

    def _fill(self, ref: str) -> None:
        """A partial clone lacks the commit's files, and nowhere else may git go and get them."""
        if not any(key.endswith((".promisor", ".partialclone")) for key in self._owner.settings):
            return
        for _ in ("trees", "files"):
            listing = self._owner.reader.text("rev-list", "--objects", "--no-walk", "--missing=print", ref)
            missing = re.findall(r"(?m)^\?(\w+)$", listing)
            for at in range(0, len(missing), 10 * MOST_ARGUMENTS):
                fetch = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--filter=blob:none")
                self._run(fetch[: None if self._name else -1], *missing[at : at + 10 * MOST_ARGUMENTS])

    def _run(self, command: Sequence[str], *refs: str) -> _Done:
        causes = []
        for git, remote in self._ways(command[0] == "push"):
            done = _finish(git, *command, "--", remote, *refs)
            if not done.returncode or _refusal(done):
                return done
            causes.append(one_line(self._errors(done), 300))
        message = "git could not reach {}: {}; check the network and your git credentials"
        raise Unavailable(Code.GIT_FAILED, message, self._url, " ".join(dict.fromkeys(causes)))

    def _ways(self, pushing: bool) -> list[tuple[Git, str]]:
        if (git := self._owner.programs.connecting(self._owner.git)) is None:
            message = (
                "git reaches remotes through a file in the project, which an agent can write; move it out"
            )
            raise Forbidden(Code.PUSH_REFUSED, message)
        git, address = git.using(None, _SETTINGS), urlsplit(self._url)
        # The empty helper puts the owner's aside, or they would store the token.
        helper = {
            "credential.helper": "",
            f"credential.{address.scheme}://{address.netloc}.helper": _FROM_VARIABLE,
        }
        ways = [(git.using(None, helper, LONGWATCH_GIT_TOKEN=self._token), self._url)]
        if self._name:
            url = remote_urls(self._owner)[self._name][0]
            if ":" not in url and (self._owner.root / url).exists():  # git runs in another folder
                ways.insert(0, (git, str(self._owner.root / url)))
            else:  # a push by name would go to each of the remote's other URLs, which may be anyone's
                ways.insert(0, (git, url if pushing else self._name))
        return ways

    def _errors(self, done: _Done) -> str:
        text = done.stderr.decode(errors="replace").replace(self._token, "***")
        return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _refusal(done: _Done) -> str | None:
    """What a push's remote said against the ref. A lost answer is no refusal."""
    found = re.search(rb"(?m)^!\t\S+\t(\[(?:remote )?rejected\].*)", done.stdout)
    return found[1].decode(errors="replace") if found else None


def _finish(git: Git, *args: str) -> _Done:
    """A remote may hang, so this ends as soon as nobody waits for it."""
    deadline = time.monotonic() + _SECONDS
    with git.start(*args, stdin=subprocess.DEVNULL, with_locks=False) as process:
        try:
            while time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=0.1)
                    return _Done(args, process.returncode, output, errors)
                stop_if_unwanted()
            return _Done(args, 1, b"", b"it did not end in time")
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)  # so that git removes its lock files
