"""`longwatch doctor`."""

import click

from longwatch.cli.output import Command, answer, fail, say
from longwatch.cli.session import Session


@click.command("doctor", cls=Command)
@click.pass_obj
def command(session: Session) -> int:
    """Check that this machine is ready, and say how to mend what is not."""
    from longwatch.cli.diagnosis import diagnose

    findings = list(diagnose(session))
    marks = {"ok": "ok     ", "note": "note   ", "problem": "PROBLEM"}
    text = "\n".join(f"{marks[found.level]} {found.name}: {found.detail}" for found in findings)
    problems = [found for found in findings if found.level == "problem"]
    document = {"ok": not problems, "checks": findings}
    if not problems:
        answer(session, document, text)
        return 0
    if not session.json:
        say(text)
    return fail(session, "not_ready", f"{problems[0].name}: {problems[0].detail}", 1, document)
