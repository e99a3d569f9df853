"""What a goal was given, as `goal show`, `schedule show` and `workspace list` word it."""

from collections.abc import Mapping, Sequence

from longwatch.core.base.model import GoalSpec
from longwatch.core.base.values import Access

Rows = dict[str, Sequence[str | None]]


def spec_rows(spec: GoalSpec) -> Rows:
    return {
        "Protected": spec.protect,
        "Hidden": [*spec.hide, *(["checks"] if spec.hidden else [])],
        "Access": grants(spec.access),
        "Outputs": spec.outputs,
        "Base": [spec.base],
        "Folder": [spec.dir or spec.workspace],
        "Agent": [] if spec.manual else [spec.agent.described],
        "Fallback": [agent.described for agent in spec.fallback],
    }


def grants(access: Access) -> list[str]:
    return [
        *(["network"] if access.network else []),
        *(f"reaches {place}" for place in access.reachable),
        *(f"writes {path}" for path in access.allow_write),
        *(f"${name}" for name in access.env),
    ]


def lay_out(title: str, rows: Mapping[str, Sequence[str | None]]) -> str:
    """Each heading that has any text, with every line of that beside it. Nothing is cut."""
    lines = [title]
    for heading, texts in rows.items():
        if any(texts):
            rest = "\n".join(text or "" for text in texts).split("\n")
            lines += [f"  {'' if index else heading:10} {line}".rstrip() for index, line in enumerate(rest)]
    return "\n".join(lines)
