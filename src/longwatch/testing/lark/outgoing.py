"""What Lark demands of a bot's message."""

import json
import re

from longwatch.testing.lark.faults import Refusal
from longwatch.testing.lark.world import Json, World, nodes

_FENCE = re.compile(r"^[ >]*(`{3,}|~{3,}).*?(?:^[ >]*\1[`~]* *$|\Z)", re.DOTALL | re.MULTILINE)
_SPAN = re.compile(r"(?<![`\\])(`++).+?(?<!`)\1(?!`)")
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[-|: >]+$", re.MULTILINE)
_MENTION = re.compile(r"<at\s+(?:user_id|id)=[\"']?([^\s\"'>]*)", re.IGNORECASE)


def check(world: World, type: object, content: object, size: int) -> list[str]:
    """Refuse what Lark would refuse, else return the ids that the message notifies."""
    try:
        parsed = json.loads(content) if isinstance(content, str) else None
    except ValueError:
        parsed = None
    if not isinstance(parsed, dict):
        raise Refusal(230001, "invalid message content, ext=content is not a string in json format")
    if size > (150 if type == "text" else 30) * 1024:
        raise Refusal(230025, "The length of the message content reaches its limit.")
    if type == "interactive":
        return _check_card(world, parsed)
    if type == "post" or (type == "text" and parsed.get("text")):
        return [who for node in nodes(parsed) for who in _MENTION.findall(node.get("text", ""))]
    if type in ("image", "file") and parsed.get(f"{type}_key") in world.files:
        return []
    raise Refusal(230001, "Your request contains an invalid request parameter, ext=invalid content")


def _check_card(world: World, card: Json) -> list[str]:
    elements = [node for node in nodes(card) if "tag" in node]
    texts = [node.get("content", "") for node in elements if node["tag"] == "markdown"]
    prose = [_SPAN.sub(" ", _FENCE.sub("", text)) for text in texts]
    if card.get("schema") == "2.0" and any(node["tag"] in ("action", "note") for node in elements):
        raise _refused(200861, "cards of schema V2 no longer support this capability")
    if len(elements) > 200:
        raise _refused(11310, "element exceeds the limit")
    if sum(len(_TABLE_RULE.findall(text)) for text in prose) > world.behaviour.max_tables:
        raise _refused(11310, "card table number over limit")
    images = (key for text in prose for key in re.findall(r"!\[[^\]]*\]\(([^)]*)\)", text))
    if any(key not in world.files for key in images):
        raise _refused(200570, "card contains invalid image keys")
    live = prose if world.behaviour.code_disarms_mentions else texts
    notified = [who for text in live for who in _MENTION.findall(text)]
    if any(who != "all" and not who.startswith("ou_") for who in notified):
        raise _refused(100290, "there is an invalid user resource (at/person) in your card")
    return notified


def _refused(code: int, why: str) -> Refusal:
    return Refusal(230099, f"Failed to create card content, ext=ErrCode: {code}; ErrMsg: {why};")
