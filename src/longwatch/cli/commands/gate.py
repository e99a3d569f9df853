"""`longwatch gate`."""

import click

from longwatch.cli import output
from longwatch.cli.options import paged, repeatable, typed
from longwatch.cli.session import Session
from longwatch.core.base.actors import OWNER
from longwatch.core.base.lookup import get
from longwatch.core.base.model import Gate
from longwatch.core.goals import gates, granting


@click.group("gate", cls=output.Group)
def command() -> None:
    """See and answer the questions that work waits on."""


def describe(gate: Gate) -> str:
    options = "".join(f"\n  {number}. {option}" for number, option in enumerate(gate.options, 1))
    answer = f"\nAnswer: {gate.answer}" if gate.answer else ""
    return f"{gate.id} ({gate.goal}, {gate.state}): {gate.question}{options}{answer}"


@command.command("list")
@click.argument("goal", required=False)
@click.option("--closed", is_flag=True, help="Answered and withdrawn gates too.")
@paged
def list_(session: Session, goal: str | None, closed: bool, limit: int | None) -> None:
    """List the open gates, of every goal or of one."""
    output.answer_page(
        session,
        session.store.read(gates.list_gates, goal, closed, limit),
        ("ID", "GOAL", "STATE", "QUESTION"),
        lambda gate: (gate.id, gate.goal, gate.state, gate.question),
        "No question is waiting for you.",
    )


@command.command()
@click.argument("gate")
def show(session: Session, gate: str) -> None:
    """Show a gate's whole question, and its options."""
    found = session.store.read(get, Gate, gate)
    output.answer(session, found, describe(found))


@command.command()
@click.argument("gate")
@click.argument("text")
@repeatable
def answer(session: Session, gate: str, text: str) -> None:
    """Answer a gate, in words or by an option's number. The blocked work wakes, and reads it."""
    answered = session.write(gates.answer_gate, OWNER, gate, typed(text))
    said = f"{answered.id} is answered, and {answered.goal} can go on."
    if answered.grants:
        said += " The access is allowed." if granting.is_granted(answered) else " Nothing was allowed."
    output.answer(session, answered, said)


@command.command()
@click.argument("goal")
@click.argument("question")
@click.option("--todo", "todos", multiple=True, metavar="TODO", help="Block this todo [the whole goal].")
@click.option("--option", "options", multiple=True, metavar="TEXT", help="An answer to offer.")
@repeatable
def add(session: Session, goal: str, question: str, todos: tuple[str, ...], options: tuple[str, ...]) -> None:
    """Hold work until a question is answered."""
    gate = session.write(gates.open_gate, OWNER, goal, typed(question), todos, options)
    output.answer(session, gate, describe(gate))
