"""A report as Markdown, for a return, the steward and `goal report --markdown`."""

from longwatch.core.goals.report.facts import Report
from longwatch.core.goals.report.outline import Line, headline, sections
from longwatch.text import fence_for, one_line
from longwatch.texts import Phrase, joined, literal, quote


def as_markdown(report: Report) -> Phrase:
    """Others' words are quoted and escaped, or set as code, so that none can pass for evidence or a link."""
    parts = [Phrase("**{}**", headline(report))]
    for section in sections(report):
        if section.name != "asked":
            parts.append(Phrase("**{}**", section.heading))
        parts.append(joined("\n", map(_line, section.lines)))
    return joined("\n\n", parts)


def _line(line: Line) -> str:
    words = [quote(literal(each)) for each in line.words]
    if not line.label:
        return joined("\n", words)
    what = joined(", ", [line.title and literal(line.title), *map(code, line.names)])
    text = Phrase("{}: {}", line.label, what) if what else line.label
    item = Phrase("- {}", Phrase("{} ({})", text, line.aside) if line.aside else text)
    return joined("\n", [item, *words])


def code(text: str, width: int = 500) -> str:
    text = one_line(text, width)
    fence = fence_for(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
