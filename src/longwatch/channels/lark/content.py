"""What a Lark message says, as text and attachments that an agent can take."""

import hashlib
import re
from collections.abc import Collection, Iterable

from msgspec import Struct
from msgspec.structs import replace

from longwatch.channels.lark.api.errors import LarkError, decode
from longwatch.channels.lark.api.messages import Message, Outgoing
from longwatch.channels.shared.protocol import Attachment, Content, Incoming, Source
from longwatch.channels.wire.files import safe_name
from longwatch.text import fence_for, storable

_MENTION_KEY = r"@_(?:user_\d+|all)"


class _Node(Struct):
    """One piece of a post; also the whole content of the simpler types."""

    tag: str | None = None
    text: str | None = None
    href: str | None = None
    user_id: str | None = None
    user_name: str | None = None
    language: str | None = None
    emoji_type: str | None = None
    image_key: str | None = None
    file_key: str | None = None
    file_name: str | None = None
    is_folder: bool | None = None


class _Post(Struct):
    title: str | None = None
    content: list[list[_Node] | None] | None = None
    content_v2: list[list[_Node] | None] | None = None
    files: list[_Node] | None = None
    zh_cn: "_Post | None" = None
    en_us: "_Post | None" = None
    ja_jp: "_Post | None" = None


def as_incoming(message: Message, bot: Collection[str], content: Content | None = None) -> Incoming:
    content = content or read_content(message, bot)
    said = "\0".join([content.text, *(attachment.key for attachment in content.attachments)])
    source = Source(
        **{
            name: getattr(message, name)
            for name in ("id", "chat", "sender", "type", "root", "parent", "thread")
        },
        direct=bool(message.direct),
        written=message.created_ms / 1000,
        digest=hashlib.sha256(storable(said).encode()).hexdigest(),
    )
    return Incoming(
        source, message.from_person, mentions_bot(message, bot), mentions_only_others(message, bot), content
    )


def read_original(message: Message, inside: list[Message]) -> Content:
    """Give the content of a message that was read back, with the messages that are forwarded `inside` it."""
    if message.type == "interactive":  # a card reads back as a stub
        return Content("[a card, perhaps an earlier answer]")
    if inside:
        return replace(read_forwarded(inside), forwarded=True)
    return read_content(message, [mention.id for mention in message.mentions])


def mentions_bot(message: Message, bot: Collection[str]) -> bool:
    """Whether it mentions one of the `bot`'s ids. A typed name does not count, and nor does @all."""
    return any(mention.id in bot for mention in message.mentions)


def mentions_only_others(message: Message, bot: Collection[str]) -> bool:
    """Whether the message is addressed to other people or to everyone, and not to the bot."""
    return (bool(message.mentions) or "@_all" in message.content) and not mentions_bot(message, bot)


def read_content(message: Message, bot: Collection[str] = ()) -> Content:
    """Read a message's text and files. A leading mention of the bot is dropped; others become `@Name`.

    A `merge_forward` has no content of its own: pass the messages inside it to `read_forwarded`.
    """
    if message.type == "merge_forward":
        return Content(forwarded=True)
    try:
        if message.type == "post":
            text, nodes = _read_post(message)
        elif message.type in ("text", "image", "file"):
            node = decode(message.content, _Node)
            text, nodes = node.text or "", [node]
        else:
            return Content(supported=False)
    except LarkError:
        return Content(supported=False)
    folders = tuple(safe_name(node.file_name or "") for node in nodes if node.is_folder)
    return Content(storable(_name_mentions(text, message, bot)), _attachments(nodes), folders)


def read_forwarded(messages: Iterable[Message]) -> Content:
    """Make a quoted transcript, so that nothing in it can be taken for a command."""
    entries: list[str] = []
    unavailable: list[str] = []
    speakers: dict[str, int] = {}  # Lark gives no names here
    for message in messages:
        if message.type == "merge_forward":  # its own messages are in the list too
            continue
        content = read_content(message)
        files = [*(attachment.name for attachment in content.attachments), *content.unavailable]
        unavailable += files
        said = [content.text if content.supported else f"[{message.type}]", *(f"[{name}]" for name in files)]
        speaker = speakers.setdefault(message.sender, len(speakers) + 1)
        entries.append(f"Speaker {speaker}: {' '.join(filter(None, said))}")
    text = "\n".join(f"> {line}" for entry in entries for line in entry.splitlines())
    return Content(text, unavailable=tuple(unavailable))


def shows(message: Message, sent: Outgoing) -> bool:
    """Whether a message that was read back has the content that was sent. A card reads back as a stub."""
    if message.recalled or message.type != sent.type:
        return False
    if sent.type != "text":  # Lark does not promise that an image or file keeps its upload's key
        return True
    try:
        return _wording(message.content) == _wording(sent.content)
    except LarkError:
        return False


def _wording(content: str) -> str:
    """Give a text without what Lark rewrites on the way: links, style tags and spacing."""
    text = re.sub(r"\]\([^()\s]*\)|\[|</?[bius]>", "", decode(content, _Node).text or "")
    return "".join(text.split())


def _read_post(message: Message) -> tuple[str, list[_Node]]:
    outer = decode(message.content, _Post)
    post = outer.zh_cn or outer.en_us or outer.ja_jp or outer
    paragraphs = [paragraph or [] for paragraph in post.content_v2 or post.content or ()]
    lines = ["".join(_node_text(node, message) for node in paragraph) for paragraph in paragraphs]
    # `content_v2` may hold an image only as Markdown, so look for attachments in both forms.
    nodes = [node for paragraph in (*paragraphs, *(post.content or ())) for node in paragraph or ()]
    return "\n".join([post.title or "", *lines]), nodes + (post.files or outer.files or [])


def _node_text(node: _Node, message: Message) -> str:
    text = node.text or ""
    match node.tag:
        case "at":
            return _mention_key(node.user_id, node.user_name, message)
        case "md":
            tag = r'<at (?:user_)?id="?([^"<>]*)"?>([^<>]*)</at>'
            return re.sub(tag, lambda found: _mention_key(found[1], found[2], message), text)
        case "a" if node.href:
            return node.href if text in ("", node.href) else f"[{text}]({node.href})"
        case "code_block":
            fence = fence_for(text)
            return f"\n{fence}{(node.language or '').lower()}\n{text.rstrip()}\n{fence}\n"
        case "emotion":
            return f":{node.emoji_type}:"
        case "hr":
            return "---"
    return text


def _mention_key(who: str | None, name: str | None, message: Message) -> str:
    for mention in message.mentions:
        if who in (mention.key, mention.id):
            return f"{mention.key}\0"  # ends the key, in case a digit follows
    return "@all" if who in ("all", "@_all") else f"@{name or 'someone'}"


def _name_mentions(text: str, message: Message, bot: Collection[str]) -> str:
    mentions = {mention.key: mention for mention in message.mentions}
    text = text.strip()
    if (first := re.match(_MENTION_KEY, text)) and first[0] in mentions and mentions[first[0]].id in bot:
        text = text[first.end() :]
    names = {key: f"@{mention.name}" for key, mention in mentions.items()} | {"@_all": "@all"}
    return re.sub(_MENTION_KEY, lambda key: names.get(key[0], key[0]), text).replace("\0", "").strip()


def _attachments(nodes: list[_Node]) -> tuple[Attachment, ...]:
    found: dict[str, Attachment] = {}
    taken: set[str] = set()
    for node in nodes:
        key = node.file_key or node.image_key
        if not key or node.is_folder or key in found:
            continue
        number, image = len(found) + 1, not node.file_key
        name = f"image-{number}" if image else safe_name(node.file_name or "")
        # An image's suffix is known only once it is fetched, so no file may take an image's stem.
        while name.casefold() in taken or (not image and re.match(r"image-\d+(\.|$)", name, re.IGNORECASE)):
            name = f"{number}-{name}"
        taken.add(name.casefold())
        found[key] = Attachment(key, name, image)
    return tuple(found.values())
