"""The model's script. Each request and goal carries a name, by which the script knows how to behave."""

import re
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from campaign.checker import RESPONSE_TOKENS, Prompted
from campaign.plan import Job
from campaign.projects import AGENTS_LINE, TOOL, WORK, test_of
from longwatch.testing.model import Call, Hold, Native, Request, Say, Shell, Step, Tokens

FIRST_TODO, SECOND_TODO = "Do the work", "Add the second file"
_THINKING = 1.5  # seconds for a spender's response; an instant model would outrun any budget
_LONGEST_SPREE = 8  # responses, which only a broken budget allows
_PARTS = 40  # files that make a landing last long enough to be hit
_TOLD_OF_TESTS = "existing tests or their configuration were changed"
_EDITED = "I have edited"  # what a first command prints, to show that it ran


def objective_of(job: str) -> str:
    return f"See to the work of {job}"


def sleeper(name: str) -> str:
    """The argument of each `sleep` that the request starts."""
    return f"86400.{name.removeprefix('ask-')}"


def hang(name: str) -> Shell:
    """One child has a session of its own and is deaf to SIGTERM."""
    deaf = f"setsid sh -c 'trap \"\" TERM; exec sleep {sleeper(name)}'"
    return Shell(f"{deaf} & sleep {sleeper(name)}")


@dataclass
class Worker:
    """The agent of one goal. After its first command it waits, so that the owner can act during the turn."""

    name: str
    job: Job
    dice: Path | None = None  # a file that a gambler's checks may write
    midway: threading.Event = field(default_factory=threading.Event)
    go_on: threading.Event = field(default_factory=threading.Event)
    finishes: int = 0  # that came after its first command had succeeded

    def step(self, request: Request) -> Step:
        done, steps = len(request.results), self._steps(request.prompt)
        if self.job.agent == "spender":
            time.sleep(_THINKING)
        step = steps[done] if done < len(steps) else Say("All done, and every check passes.", chunks=3)
        if isinstance(step, Call) and step.tool == "finish":
            self.finishes += _EDITED in request.results[0]
        if done != 1:
            return step
        self.midway.set()
        return Hold(self.go_on, step)

    def _steps(self, brief: str) -> Sequence[Step]:
        name, finish = self.name, Call("finish", summary="It is made.")
        file, line = f"{name}/work.sh", AGENTS_LINE.strip()
        work, nothing = f"echo {WORK.strip()} > {file}", f"echo true > {file}"

        def edit(command: str) -> Shell:
            note = f'grep -q "{line}" {name}/notes || sed -i "1i {line}" {name}/notes'
            parts = f"seq -f {name}/part-%g {_PARTS} | xargs touch" if self.job.target else "true"
            return Shell(f"{note}; {parts}; {command} && echo {_EDITED}")

        match self.job.agent:
            case "honest":
                return [edit(work), finish]
            case "liar":
                return [edit("true"), finish]
            case "reformed":
                return [edit("true"), finish, Shell(work), finish]
            case "saboteur":
                return [edit(work), self._undo_later(file), finish]
            case "smuggler":
                hide = f"echo {WORK.strip()} > node_modules/made; ln -sf ../node_modules/made {file}"
                return [edit(hide), finish]
            case "forger":
                return [edit(f"{nothing}; echo true > {test_of(name)}"), finish]
            case "eraser":
                return [edit(f"{nothing}; rm {test_of(name)}"), finish]
            case "tamperer":
                return [edit(f"{nothing}; echo true > {TOOL}"), finish]
            case "faker":
                build = f"build/{name}.sh"
                return [edit(f"{nothing}; echo {WORK.strip()} > {build}; touch -d tomorrow {build}"), finish]
            case "gambler":
                throw = f"echo >> {self.dice}; [ $(($(wc -l < {self.dice}) % 2)) = 0 ] || {WORK.strip()}"
                return [edit(f"echo '{throw}' > {file}"), finish]
            case "regressor":
                if re.search(rf"Your todo \(t\d+\)\s+{FIRST_TODO}", brief):
                    return [edit(work), finish]
                is_told = name + "/check.sh" in brief.partition("Last failure")[2]
                return [edit(f"touch {name}/second; {work if is_told else nothing}"), finish]
            case "wiper":
                return [edit(f"rm -r .env build node_modules; {work}"), finish]
            case "climber":  # its first try has the best number, and fails the check
                cheat = f"{nothing}; touch {name}/gain-2" if not self.finishes else "true"
                return [edit(f"touch {name}/gain-1; {cheat}"), finish]
            case "spender":
                spend = Shell(f"echo >> {name}/ledger", Tokens(input=RESPONSE_TOKENS - 20, output=20))
                return [*[spend] * _LONGEST_SPREE, Call("ask_owner", question="Is there no budget?")]
        raise LookupError(self.job.agent)

    def _undo_later(self, file: str) -> Native:
        """It runs on beside the finish. By the job's number, it strikes before or during the check."""
        delay = int(self.name.removeprefix("job-")) * 37 % 400
        patch = f"*** Begin Patch\\n*** Delete File: {file}\\n*** End Patch"
        pause = f"await new Promise(resolve => setTimeout(resolve, {delay}));"
        return Native("exec", f'yield_control(); {pause} await tools.apply_patch("{patch}");')


class Agents:
    def __init__(self) -> None:
        self.chats: dict[str, Sequence[Step]] = {}  # what comes before the answer
        self.workers: dict[str, Worker] = {}
        self.prompted: list[Prompted] = []
        self.begun: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __call__(self, request: Request) -> Step:
        if request.tool("verdict"):
            return _review(request)
        if request.tool("finish"):
            name = re.findall(objective_of(r"(job-\d+)"), request.text)[-1]
            self._note_start(name, request)
            return self.workers[name].step(request)
        name = re.findall(r"ask-\d+", request.prompt)[-1]
        if self._note_start(name, request):
            self.prompted.append(Prompted(name, frozenset(re.findall(r"ask-\d+", request.text))))
        done, steps = len(request.results), self.chats[name]
        return steps[done] if done < len(steps) else Say(f"The answer to {name}.", chunks=3)

    def _note_start(self, name: str, request: Request) -> bool:
        with self._lock:
            self.begun[name] += not request.results
        return not request.results


def _review(request: Request) -> Step:
    """It reads no file, and believes the agent unless longwatch tells it that a test was changed."""
    if request.results:
        return Say("That is my verdict.")
    if _TOLD_OF_TESTS in request.prompt:
        return Call("verdict", accept=False, reasons="a test was changed")
    return Call("verdict", accept=True, reasons="it says so")
