"""Pieces of a card, in Lark's card schema 2.0. Each escapes the text that it is given."""

from longwatch.channels.lark.api.messages import Outgoing
from longwatch.channels.lark.escaping import escape
from longwatch.channels.shared.protocol import Button, Card
from longwatch.text import one_line

Element = dict[str, object]


def draw(shown: Card) -> Outgoing:
    elements = [markdown(shown.text) if shown.markdown else plain(shown.text), *map(plain, shown.notes)]
    elements += [row(*shown.buttons)] if shown.buttons else []
    return card(
        *elements, summary=shown.summary, title=shown.title, colour="grey" if shown.settled else "orange"
    )


def card(*elements: Element, summary: str, title: str | None = None, colour: str = "orange") -> Outgoing:
    """Make a card. `summary` is what the chat list and a notification show."""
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
    """Make a Markdown element. Text of unknown size must go through `markup.split` first."""
    return {"tag": "markdown", "content": escape(text, markdown=True)}


def plain(text: str) -> Element:
    """Make an element that shows text as it is written."""
    return {"tag": "div", "text": _plain_text(text)}


def _button(button: Button) -> Element:
    behaviors = [{"type": "callback", "value": button.value}]
    style = "danger" if button.danger else "default"
    return {"tag": "button", "type": style, "text": _plain_text(button.label), "behaviors": behaviors}


def row(*buttons: Button) -> Element:
    """Put buttons side by side, wrapping on a narrow screen."""
    columns = [{"tag": "column", "width": "auto", "elements": [_button(button)]} for button in buttons]
    return {"tag": "column_set", "flex_mode": "flow", "columns": columns}


def _plain_text(text: str) -> Element:
    return {"tag": "plain_text", "content": escape(text)}
