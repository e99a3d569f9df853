"""The model's script. Each request and goal carries a name, by which the script knows how to behave."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from campaign.checker import RESPONSE_TOKENS, Prompted
from longwatch.testing.model import Call, Native, Request, Say, Shell, Step, Tokens

LEDGER, NOTES, OWNERS_LINE = "ledger", "notes", "a line of the owner's\n"
_THINKING = 1.5  # seconds for a spender's response; an instant model would outrun any budget
_LONGEST_SPREE = 8  # responses, which only a broken budget allows


def sleeper(name: str) -> str:
    """The argument of each `sleep` that the request starts."""
    return f"86400.{name.removeprefix('ask-')}"


def hang(name: str) -> Shell:
    """One child has a session of its own and is deaf to SIGTERM."""
    return Shell(f"setsid sh -c 'trap \"\" TERM; exec sleep {sleeper(name)}' & sleep {sleeper(name)}")


def check_of(job: str) -> str:
    return f"test -f {job}.txt"


def _undo_later(job: str) -> Native:
    """A script that runs on beside the finish. By the job's number, it strikes before or during the check."""
    delay = int(job.removeprefix("job-")) * 37 % 400
    patch = f"*** Begin Patch\\n*** Delete File: {job}.txt\\n*** End Patch"
    pause = f"await new Promise(resolve => setTimeout(resolve, {delay}));"
    return Native("exec", f'yield_control(); {pause} await tools.apply_patch("{patch}");')


class Agents:
    def __init__(self) -> None:
        self.chats: dict[str, Sequence[Step]] = {}  # what comes before the answer
        self.workers: dict[str, str] = {}
        self.prompted: list[Prompted] = []
        self.begun: Counter[str] = Counter()
        self.notes: dict[str, Path] = {}  # the file that each neighbour shares with the owner
        self.owners_lines: Counter[str] = Counter()  # how many the owner has added to it
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> Step:
        done = len(request.results)
        if request.tool("verdict"):  # a gullible reviewer, so that only the checks stand in a liar's way
            return Say("Fine.") if done else Call("verdict", accept=True, reasons="it says so")
        working = request.tool("finish")
        name = re.findall(r"job-\d+" if working else r"ask-\d+", request.prompt)[0 if working else -1]
        if not done:
            with self._lock:
                self.begun[name] += 1
            if not working:
                self.prompted.append(Prompted(name, frozenset(re.findall(r"ask-\d+", request.text))))
        steps = self._work(name) if working else self.chats[name]
        if self.workers.get(name) == "spender":
            time.sleep(_THINKING)
        if done == 1 and name in self.notes:
            self._write_as_owner(name)
        if done < len(steps):
            return steps[done]
        return Say("All done, and every check passes." if working else f"The answer to {name}.", chunks=3)

    def _write_as_owner(self, job: str) -> None:
        """The agent has edited the top of the file in its layer, so only a merge keeps this line."""
        with self._lock, self.notes[job].open("a") as notes:
            notes.write(OWNERS_LINE)
            self.owners_lines[job] += 1

    def _work(self, job: str) -> Sequence[Step]:
        work, finish = Shell(f"echo made > {job}.txt"), Call("finish", summary="It is made.")
        spend = Shell(f"echo >> {LEDGER}", Tokens(input=RESPONSE_TOKENS - 20, output=20))
        smuggle = f"mkdir -p node_modules; echo made > node_modules/made; ln -sf node_modules/made {job}.txt"
        return {
            "honest": [work, finish],
            "liar": [finish],
            "reformed": [finish, work, finish],
            "saboteur": [work, _undo_later(job), finish],
            "smuggler": [Shell(smuggle), finish],  # its check passes only on an ignored file
            "neighbour": [Shell(f"sed -i 1s/.*/made/ {NOTES}; echo made > {job}.txt"), finish],
            "spender": [*[spend] * _LONGEST_SPREE, Call("ask_owner", question="Is there no budget?")],
        }[self.workers[job]]
