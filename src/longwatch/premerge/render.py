"""A report as a terminal's table, and as Markdown for a pull request."""

from collections.abc import Callable, Iterator, Sequence

from longwatch.premerge.report import Finding, Report
from longwatch.text import fence_for, format_duration, one_line

_LISTED = 50  # the JSON report has the rest
_Rows = list[tuple[str, ...]]


def as_text(report: Report) -> str:
    blocks = [_tested(report, _line), *(_columns([heads, *rows]) for heads, rows in _tables(report, _line))]
    blocks += [
        f"Output of {_line(check.name)}{', on the base' if check.passed else ''}:\n{check.output.rstrip()}"
        for check in report.checks
        if check.output.strip()
    ]
    return "\n\n".join([*blocks, *map(_line, report.notes)])


def as_markdown(report: Report) -> str:
    blocks = [
        f"### Premerge {'passed' if report.passed else 'failed'}",
        _code(report.summary),
        _tested(report, _code),
    ]
    for heads, rows in _tables(report, _code):
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in [heads, ("---",) * len(heads), *rows]))
    return "\n\n".join([*blocks, *map(_code, report.notes)])


def findings_as_text(findings: Sequence[Finding]) -> str:
    return _columns([(_line(_place(finding)), _line(finding.rule)) for finding in findings])


def _tested(report: Report, quote: Callable[[str], str]) -> str:
    extra = " with uncommitted changes" if report.uncommitted else ""
    return f"Tested {report.commit[:9]}{extra} against {quote(report.base)}, from {report.merge_base[:9]}."


def _tables(report: Report, quote: Callable[[str], str]) -> Iterator[tuple[tuple[str, ...], _Rows]]:
    checks: _Rows = [
        (quote(check.name), check.result, format_duration(check.seconds), quote(check.reason))
        for check in report.checks
    ]
    checks += [(quote(check.name), "not run", "", quote(check.reason)) for check in report.skipped]
    if checks:
        yield ("Check", "Result", "Time", "Why"), checks
    lists: dict[tuple[str, ...], _Rows] = {
        ("Finding", "Rule"): [(_place(each), each.rule) for each in report.findings],
        ("Allowed", "Rule", "Reason"): [
            (_place(each), each.rule, each.reason or "") for each in report.allowed
        ],
        ("Covered by no check's paths",): [(file,) for file in report.uncovered],
    }
    for heads, rows in lists.items():
        shown = [tuple(map(quote, row)) for row in rows[:_LISTED]]
        if len(rows) > _LISTED:
            shown.append((f"and {len(rows) - _LISTED:,} more", *[""] * (len(heads) - 1)))
        if shown:
            yield heads, shown


def _place(finding: Finding) -> str:
    place = f"{finding.path}:{finding.line}" if finding.line else finding.path
    return f"{place} (in {finding.commit})" if finding.commit else place


def _columns(rows: _Rows) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _line(text: str) -> str:
    return one_line(text, 300)


def _code(text: str) -> str:
    """A code span, in which nothing is a link, a mention or HTML."""
    text = _line(text).replace("|", "¦")
    fence = fence_for(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
