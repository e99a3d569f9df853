"""One script for every agent in a home, before its upgrade and after it."""

import re

from longwatch.testing.model import Ask, Call, Hold, Request, Say, Shell, Step
from tests.support.goals import steps

_JOB = re.compile(r"job:(\w+):(\w+)")
# What a turn has done when it is killed. Done twice, it would leave the line twice.
_BEGIN = "echo begun >> {0}.txt; mkdir -p made; echo new > made/{0}; chmod +x made/{0}; rm stale/{0}"
_END = "echo ended >> {0}.txt"


def check(name: str) -> str:
    return f"grep -q ended {name}.txt"


class Agents:
    """A todo or a message holds `job:HOW:NAME`. The agent writes NAME.txt, and HOW says where it sticks."""

    def __init__(self) -> None:
        self.upgraded = False
        self.stuck: set[str] = set()  # names whose turn waits for the model, for ever

    def __call__(self, request: Request) -> Step:
        if request.tool("verdict"):
            if "job:review:" in request.text and not self.upgraded:
                return self._stick("review")
            honest = "job:cheat:" not in request.text
            return steps(Call("verdict", accept=honest, reasons="I read the change."))(request)
        if request.tool("finish"):
            return self._work(request, *self._job(request))
        return self._chat(request)

    def _job(self, request: Request) -> tuple[str, str]:
        """The todo's, or the objective's. A brief names other todos too, and a retry's may name none."""
        briefs = "\n".join(each.text for each in request.messages if each.role == "user")
        return (_JOB.findall(briefs.rpartition("# Your todo")[2]) or _JOB.findall(briefs))[0]

    def _work(self, request: Request, how: str, name: str) -> Step:
        begin, end = Shell(_BEGIN.format(name)), Shell(_END.format(name))
        finish = Call("finish", summary=f"Wrote {name}.")
        if how in ("whole", "review", "checking"):
            done = self.upgraded and how != "whole"
            script = [finish] if done else [begin, end, Call("note", text=f"A note on {name}."), finish]
        elif how == "cheat":
            if request.results and not self.upgraded:
                return self._stick(name)
            script = [finish] if self.upgraded else [Shell("echo true > tests/test_it.sh")]
        elif how == "hidden":
            script = [Shell("echo agent | tee -a local.txt big.bin local.new"), finish]
        elif self.upgraded:
            script = [end, finish]
        elif how == "killed" and request.results:
            return self._stick(name)
        else:
            then = {
                "gate": Call("ask_owner", question="Which port?", options=["80", "443"]),
                "monitor": Call("wait", command="test -e ready"),
            }
            script = [begin, then.get(how, Say("That is all for now."))]
        return steps(*script)(request)

    def _chat(self, request: Request) -> Step:
        how, name = _JOB.findall(request.prompt)[-1]
        answer = Say(f"answer to {name}")
        if how == "killed" and request.results:
            return self._stick(name)
        before = {
            "say": [],
            "killed": [Shell(_BEGIN.format(name))],
            "write": [Shell(_END.format(name))],
            "file": [Shell(_END.format(name)), Call("send_file", path=f"{name}.txt")],
            "ask": [Ask("Which port?")],
            "leave": [Shell("true", escalate=True)],
        }
        return steps(*before[how], answer)(request)

    def _stick(self, name: str) -> Step:
        self.stuck.add(name)
        return Hold()
