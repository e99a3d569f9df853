"""The catalogue of English and Chinese. English is written where it is used; `zh/` translates it."""

from collections.abc import Iterable
from functools import cache
from typing import Self

english = str.__str__  # as msgspec's `enc_hook`, it encodes a phrase as the string that it is


class Phrase(str):
    """Words of ours. It is the English string, and keeps its template and values to be translated later.

    The template is `str.format`'s, and one without values is taken as it stands. Only values that are
    phrases themselves are translated.
    """

    template: str
    values: list[object]
    named: dict[str, object]

    def __new__(cls, template: str, /, *values: object, **named: object) -> Self:
        if isinstance(template, cls) and not (values or named):
            return template
        kept, kept_named = [*map(_keep, values)], {name: _keep(value) for name, value in named.items()}
        phrase = super().__new__(cls, _fill(template, kept, kept_named))
        phrase.template, phrase.values, phrase.named = english(template), kept, kept_named
        return phrase


class Voice:
    """Says things to one reader, now. Call it as you would `Phrase`."""

    def __init__(self, language: str) -> None:
        self.language = language

    def __call__(self, template: str, /, *values: object, **named: object) -> str:
        return self.translate(Phrase(template, *values, **named))

    def translate(self, text: str) -> str:
        """A phrase in this language. Other text is somebody else's, and stays as it is."""
        if self.language == "en" or not isinstance(text, Phrase):
            return english(text)
        values = [self._value(value) for value in text.values]
        named = {name: self._value(value) for name, value in text.named.items()}
        return _fill(catalogue(self.language).get(text.template, text.template), values, named)

    def _value(self, value: object) -> object:
        return self.translate(value) if isinstance(value, str) else value


def joined(separator: str, parts: Iterable[str | None]) -> Phrase:
    """As `str.join`, but phrases stay phrases and empty parts are left out."""
    kept = list(filter(None, parts))
    return Phrase(separator.join(["{}"] * len(kept)), *kept)


@cache
def catalogue(language: str) -> dict[str, str]:
    """Translations by their English template."""
    if language == "en":
        return {}
    import tomllib
    from pathlib import Path

    files = sorted((Path(__file__).parent / language).glob("*.toml"))
    return {key: text for file in files for key, text in tomllib.loads(file.read_text("utf-8")).items()}


def _keep(value: object) -> object:
    """A value as it can be stored. An error of ours stands for its message."""
    if isinstance(message := getattr(value, "message", None), Phrase):
        return message
    return value if type(value) in (Phrase, int, float) else str(value)


def _fill(template: str, values: list[object], named: dict[str, object]) -> str:
    return template.format(*values, **named) if values or named else english(template)
