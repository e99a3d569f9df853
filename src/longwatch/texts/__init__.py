"""The catalogue of English and Chinese. English is written where it is used; `zh/` translates it."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Self

english = str.__str__  # as msgspec's `enc_hook`, it encodes a phrase as the string that it is
_QUOTATION = "> {}"


class Phrase(str):
    """Words of ours. It is the English string, and keeps its template and values to be translated later.

    The template is `str.format`'s, and one without values is taken as it stands. Only values that are
    phrases themselves are translated.
    """

    template: str
    values: list[object]
    named: dict[str, object]

    def __new__(cls, template: str, /, *values: object, **named: object) -> Self:
        kept, kept_named = [*map(_keep, values)], {name: _keep(value) for name, value in named.items()}
        text = _fill(template, kept, kept_named)
        for inner in (template, *kept):
            if isinstance(inner, cls) and inner == text:  # nothing was added to it
                return inner
        phrase = super().__new__(cls, text)
        phrase.template, phrase.values, phrase.named = english(template), kept, kept_named
        return phrase

    def parts(self) -> list[Any]:
        """Give the template and values as JSON can hold them."""
        named = {name: _pack(value) for name, value in self.named.items()}
        return [self.template, [*map(_pack, self.values)], named]

    @classmethod
    def from_parts(cls, parts: list[Any]) -> Self:
        template, values, named = parts
        return cls(template, *map(_unpack, values), **{name: _unpack(value) for name, value in named.items()})


Recall = Callable[[str], Phrase | None]


class Voice:
    """Says things to one reader. Call it as you would `Phrase`. `recall` finds a stored text's phrase."""

    def __init__(self, language: str, recall: Recall | None = None) -> None:
        self.language, self._recall = language, recall or (lambda text: None)

    def __call__(self, template: str, /, *values: object, **named: object) -> str:
        return self.translate(Phrase(template, *values, **named))

    def translate(self, text: str) -> str:
        """Translate a phrase, or a text that was stored as one. Anything else stays as it is."""
        if self.language == "en":
            return english(text)
        return str(self._render(text if isinstance(text, Phrase) else self._recall(text) or text))

    def _render(self, text: object) -> object:
        if not isinstance(text, Phrase):
            return text
        known = catalogue(self.language)
        if not (text.values or text.named or text.template in known):
            text = self._recall(text) or text  # it was read from the store
        named = {name: self._render(value) for name, value in text.named.items()}
        return _fill(known.get(text.template, text.template), [*map(self._render, text.values)], named)


def joined(separator: str, parts: Iterable[str | None]) -> Phrase:
    """Join as `str.join` does, but keep phrases translatable and leave out empty parts."""
    kept = list(filter(None, parts))
    return Phrase(separator.join(["{}"] * len(kept)), *kept)


def quote(text: str) -> Phrase:
    """Make a Markdown quotation of every line, in whichever language it is said."""
    return Phrase(_QUOTATION, text)


@cache
def catalogue(language: str) -> dict[str, str]:
    """Load a language's translations, by their English template."""
    if language == "en":
        return {}
    import tomllib
    from pathlib import Path

    files = sorted((Path(__file__).parent / language).glob("*.toml"))
    return {key: text for file in files for key, text in tomllib.loads(file.read_text("utf-8")).items()}


def _fill(template: str, values: list[object], named: dict[str, object]) -> str:
    if template == _QUOTATION and values:
        return "\n".join(map(template.format, str(values[0]).strip().splitlines()))
    return template.format(*values, **named) if values or named else english(template)


def _keep(value: object) -> object:
    """Reduce a value to what can be stored. An error of ours stands for its message."""
    if isinstance(message := getattr(value, "message", None), Phrase):
        return message
    return value if type(value) in (Phrase, int, float) else str(value)


def _pack(value: object) -> object:
    return value.parts() if isinstance(value, Phrase) else value


def _unpack(value: object) -> object:
    return Phrase.from_parts(value) if isinstance(value, list) else value
