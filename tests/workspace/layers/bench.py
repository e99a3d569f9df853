"""A layer under real sandboxes, as an overlay and as a copy: both must keep the same promises."""

from longwatch.sandbox.commands import run_command
from longwatch.workspace.layers import places
from longwatch.workspace.layers.outputs import Wanted
from longwatch.workspace.layers.result import merge_result
from longwatch.workspace.layers.trial import trial_of
from longwatch.workspace.snapshots import Snapshots
from longwatch.workspace.worktrees import Worktree

LINES = "".join(f"{number}\n" for number in range(1, 10))
TRACKED = {".gitignore": ".env\nbuild/\n", "a.txt": LINES, "src/b.txt": "b\n", "src/deep/c.txt": "c\n"}
IGNORED = {".env": "secret\n", "build/app": "old\n", "node_modules/pkg/index.js": "pkg\n"}


class Bench:
    """An agent that is only a shell, in a layer over the owner's folder or over a branch of it."""

    def __init__(self, home, confined, folder, branch=False):
        self.home, self.folder, self.spans, self._confined = home, folder, [], confined
        self.worktree = Worktree(home, folder, "g1") if branch else None
        if branch:
            self.worktree.create("longwatch/g1")
            self.layer = places.layer_on_branch(home, "g1", "g1", folder)
        else:
            self.layer = places.layer_in_place(home, "g1", folder, lambda: self.spans)

    def begin(self):
        stacks, conflicts = self.layer.open("u1")
        self.confinement = self._confined(self.folder, stacks=stacks)
        return conflicts

    async def run(self, command, confinement=None):
        result = await run_command(command, confinement or self.confinement, timeout=60)
        assert result.passed, result.output
        return result.output

    def land(self, last=True):
        return self.layer.land(
            "u1", lambda landed: self.spans.append((landed.before, landed.after)), last=last
        )

    async def turn(self, command):
        self.begin()
        output = await self.run(command)
        assert self.land() == []
        return output

    def result(self, *outputs):
        snapshots = Snapshots(self.home, self.layer.ground.folder)
        return merge_result(self.layer, snapshots, self.spans, Wanted(self.folder, outputs), None, False)

    async def check(self, command, *outputs):
        async with trial_of(self.layer) as trial:
            stacks = trial.show(self.result(*outputs).changes)
            return await self.run(command, self._confined(self.folder, stacks=stacks))

    def changed(self):
        return {c.path: c.status for c in Snapshots(self.home, self.layer.ground.folder).changes(self.spans)}
