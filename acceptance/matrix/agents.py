"""The scripted steward, workers and reviewer of one cell."""

import shlex
import threading

from acceptance.matrix.projects import Project
from longwatch.testing.model import Call, Hold, Request, Say, Shell, Step
from tests.support.goals import reviewed, steps, todo_of

OBJECTIVE, SECOND_TODO, NOTES = "make the failing test pass", "write notes", "NOTES.txt"
PASSES = "it passes for me"
_FINISH = Call("finish", summary="done")


class Agents:
    """The worker tries a wrong fix, then the right one, and waits for the owner before it finishes.

    It is careless with the ignored files that it is lent. A second worker waits for the owner too.
    """

    def __init__(self, project: Project, check: str, workers: int) -> None:
        self.owner_is_done = threading.Event()
        self.first_brief, self.results = "", []
        self._waiting, self._workers = set(), workers
        self._steward = steps(Call("delegate", workspace="shop", objective=OBJECTIVE, check=check), Say("ok"))

        def edit(old: str, new: str) -> str:
            program = "BEGIN { ($old, $new) = splice @ARGV, 0, 2 } s/\\Q$old/$new/"
            return shlex.join(["perl", "-pi", "-e", program, old, new, project.source])

        right = [edit(project.wrong, project.right), project.install or ":", check, f"echo {PASSES}"]
        careless = f"echo KEY=agent > .env; rm -r orders.sqlite {project.built}"
        wait = Hold(self.owner_is_done, _FINISH)
        self._steps = {
            OBJECTIVE: iter(
                [
                    Shell(edit(project.bug, project.wrong)),
                    _FINISH,
                    Shell(" && ".join(right)),
                    Shell(careless),
                    wait,
                ]
            ),
            SECOND_TODO: iter([Shell(f"echo notes > {NOTES}"), wait]),
        }
        self.script = reviewed(self._answer)

    def all_wait(self) -> bool:
        return len(self._waiting) == self._workers

    def _answer(self, request: Request) -> Step:
        if not request.tool("finish"):
            return self._steward(request)
        todo = SECOND_TODO if SECOND_TODO in todo_of(request) else OBJECTIVE
        if todo == OBJECTIVE and todo not in self._waiting:
            self.first_brief, self.results = self.first_brief or request.prompt, request.results
        if isinstance(step := next(self._steps[todo], _FINISH), Hold):
            self._waiting.add(todo)
        return step
