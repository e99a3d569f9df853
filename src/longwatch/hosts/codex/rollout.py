"""Follows the file in which Codex saves a thread, for what its notifications leave out.

Codex notifies a response's tokens only once the response's tools have returned, and a remote compaction's
never. The file has each count as soon as the response ends, and still has it after Codex has died. It also
has the calls that Codex refused to run.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from longwatch.hosts.protocol import Usage

_LARGEST_ITEM = 40_000  # bytes that count toward the size: more than that is an image, or gets cut short

Returned = Callable[[str, str, str, list[str]], None]  # a call's id, tool and input, and its result's texts


class _Counts(Struct, frozen=True):
    input_tokens: int = 0  # with the cached ones
    cached_input_tokens: int = 0
    output_tokens: int = 0


class _Payload(Struct, frozen=True):
    type: str = ""
    turn_id: str | None = None
    usage: _Counts | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    output: Any = None
    info: dict[str, Any] | None = None


class _Line(Struct, frozen=True):
    type: str
    payload: _Payload


class Rollout:
    """What is added to the file from now on. A file that can't be read counts as one that doesn't grow."""

    def __init__(self, path: str | None, returned: Returned) -> None:
        self.call_uncounted = False  # the model has called a tool, in a response that has no count yet
        self.open_calls: dict[str, str] = {}  # the tool's name for each call that has no output yet, by id
        self.never_counted = False  # responses have ended, and the server has reported tokens for none
        self.size = 0  # bytes of the items that the model is sent
        self._returned = returned
        self._inputs: dict[str, str] = {}  # of the open calls
        self._path = path or ""
        self._offset = 0
        with suppress(OSError):
            self._offset = os.path.getsize(self._path)

    def responses(self, turn: str | None) -> Iterator[Usage | None]:
        """What each response of this turn used, of those that have ended since the last look.

        None stands for one that called a tool and ended with no count.
        """
        for text in self._lines():
            try:
                line = msgspec.json.decode(text, type=_Line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            if line.type == "response_item":
                self.size += min(len(text), _LARGEST_ITEM)
                self._track_call(line.payload)
            elif line.payload.type == "token_count":  # written once a response's tools have returned
                self.never_counted = line.payload.info is None
                if self.call_uncounted:
                    self.call_uncounted = False
                    yield None
            elif line.type == "token_usage_record" and (used := line.payload.usage):
                self.call_uncounted = self.never_counted = False
                if line.payload.turn_id == turn:
                    cached = used.cached_input_tokens
                    yield Usage(used.input_tokens - cached, cached, used.output_tokens)

    def _track_call(self, item: _Payload) -> None:
        if item.type in ("function_call", "custom_tool_call"):
            self.call_uncounted = True
            self.open_calls[item.call_id or ""] = item.name or ""
            self._inputs[item.call_id or ""] = str(item.arguments or item.input or "")
        elif item.call_id and item.call_id in self.open_calls:
            parts = item.output if isinstance(item.output, list) else [{"text": item.output}]
            texts = [part["text"] for part in parts if isinstance(part.get("text"), str)]
            tool, given = self.open_calls.pop(item.call_id), self._inputs.pop(item.call_id)
            self._returned(item.call_id, tool, given, texts)

    def _lines(self) -> list[bytes]:
        try:
            with open(self._path, "rb") as file:
                file.seek(self._offset)
                *lines, unfinished = file.read().split(b"\n")
                self._offset = file.tell() - len(unfinished)
        except OSError:
            return []
        return lines
