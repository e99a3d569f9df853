"""Pieces of a card, in Lark's card schema 2.0. Each escapes the text that it is given."""

from typing import Literal

from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.escaping import escape
from longwatch.text import one_line

Element = dict[str, object]
Colour = Literal["blue", "green", "orange", "red", "grey"]


def card(*elements: Element, summary: str, title: str | None = None, colour: Colour = "blue") -> Outgoing:
    """`summary` is what the chat list and a notification show."""
    content: Element = {
        "schema": "2.0",
        # Only a card that is the same for all its readers can be patched.
        "config": {"update_multi": True, "summary": {"content": one_line(escape(summary))}},
        "body": {"elements": elements},
    }
    if title:
        content["header"] = {"title": _plain_text(title), "template": colour}
    return Outgoing.of("interactive", content)


def markdown(text: str) -> Element:
    """Text of unknown size goes through `markup.split` first."""
    return {"tag": "markdown", "content": escape(text, markdown=True)}


def plain(text: str) -> Element:
    """Shown as it is written: for names, and for a command that awaits approval."""
    return {"tag": "div", "text": _plain_text(text)}


def button(
    label: str, value: dict[str, str], style: Literal["default", "primary", "danger"] = "default"
) -> Element:
    """A press comes back as a `Press` with this `value`."""
    behaviors = [{"type": "callback", "value": value}]
    return {"tag": "button", "type": style, "text": _plain_text(label), "behaviors": behaviors}


def row(*elements: Element) -> Element:
    """Side by side, wrapping on a narrow screen."""
    columns = [{"tag": "column", "width": "auto", "elements": [element]} for element in elements]
    return {"tag": "column_set", "flex_mode": "flow", "columns": columns}


def _plain_text(text: str) -> Element:
    return {"tag": "plain_text", "content": escape(text)}
