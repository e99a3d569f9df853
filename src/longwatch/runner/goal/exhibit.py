"""What a reviewer is shown: the result on a throwaway layer, and the whole change in files of its own."""

from pathlib import Path

from msgspec.structs import replace

from longwatch.core.goals.brief_parts import quoted
from longwatch.core.goals.review.brief import every_todo
from longwatch.operations.goal_folder import GoalFolder
from longwatch.operations.setup import prepared_caches
from longwatch.operations.trials import show_result
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import ATTACHMENTS
from longwatch.text import one_line, storable
from longwatch.workspace.checkouts import delete
from longwatch.workspace.git import readable
from longwatch.workspace.layers.result import Result
from longwatch.workspace.layers.trial import Trial
from longwatch.workspace.review.guidance import guidance_among
from longwatch.workspace.review.patches import write_patch
from longwatch.workspace.trees import NONE

_PATCH_BYTES = 60_000
_LISTED = 100
_OTHERS = (
    "What the owner or other agents changed meanwhile is in {}. "
    "Don't refuse over that, unless it hides that the objective is unmet."
)


def exhibit(folder: GoalFolder, trial: Trial, result: Result) -> tuple[Confinement, str]:
    """Give the reviewer's sandbox, and the part of its brief that tells of the change. It blocks.

    It sees what the checks saw, with temporary folders that no worker has had, and no lasting writable path.
    """
    trees, others = folder.snapshots.trees, folder.others_change(result)
    edits = {**result.net, **others}
    withheld = guidance_among(trees.store, result.files, edits, result.outputs)
    as_before = {path: edits[path][0] if path in edits else NONE for path in withheld}
    stacks = show_result(folder, trial, result, as_before)
    scratch = trial.scratch(prepared_caches(folder.home, folder.goal.id))
    confinement = replace(
        folder.with_services(folder.confinement(stacks)),
        scratch=scratch,
        allow_write=(),
        services_may_fail=True,  # which is a reason to refuse
    )
    papers = scratch / ATTACHMENTS  # which no command can write
    delete(papers)
    papers.mkdir()
    with (papers / "todos.txt").open("w", encoding="utf-8") as file:
        folder.store.read(lambda tx: file.writelines(every_todo(tx, folder.goal.id)))
    change = _describe(folder, result, papers, sorted(withheld))
    if others:
        write_patch(trees, others, patch := papers / "others.patch")
        change = f"{_OTHERS.format(patch)}\n{change}"
    return confinement, change


def _describe(folder: GoalFolder, result: Result, papers: Path, withheld: list[bytes]) -> str:
    patch, listing = papers / "change.patch", papers / "files.txt"
    lines = write_patch(folder.snapshots.trees, result.net, patch)
    listing.write_text("".join(f"{quoted(line)}\n" for line in lines), encoding="utf-8")
    parts = [f"Every todo, with its summary, is in {papers / 'todos.txt'}."]
    if withheld:
        parts += [
            "Agent programs obey these files, so you are shown them as they were before the work. "
            "Judge what the worker made of them from the patch:",
            quoted("\n".join(one_line(readable(path), 200) for path in withheld[:_LISTED])),
        ]
    if not lines:
        return "\n".join([*parts, "No file was changed."])
    with patch.open("rb") as file:
        start, rest = file.read(_PATCH_BYTES), patch.stat().st_size - _PATCH_BYTES
    parts += [
        f"The whole patch is in {patch}. The list of its {len(lines):,} files, each with the line "
        f"of the patch at which it starts, is in {listing}{', and begins' * (len(lines) > _LISTED)}:",
        quoted("\n".join(lines[:_LISTED])),
        f"Only the start of the patch follows. Read the other {rest:,} bytes in the file."
        if rest > 0
        else "The patch:",
        quoted(storable(start.decode(errors="replace"))),
    ]
    return "\n".join(parts)
