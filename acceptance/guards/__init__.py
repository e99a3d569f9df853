"""The lines of the source that keep a promise, each with a way to break it and the test that must notice."""

import tomllib
from pathlib import Path

import msgspec


class Guard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    promise: str
    file: str  # under src/longwatch
    whole: str  # occurs once in the file
    broken: str
    test: str

    def break_in(self, text: str) -> str:
        if text.count(self.whole) != 1:
            raise LookupError(f"{self.file} does not have {self.whole!r} exactly once")
        return text.replace(self.whole, self.broken)


GUARDS = {
    path.stem: msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8"))["guard"], list[Guard])
    for path in sorted(Path(__file__).parent.glob("*.toml"))
}
