"""The protobuf frames of the long connection."""

import base64
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, message_factory, text_format
from google.protobuf.message import DecodeError
from msgspec import Struct

# Only the fields that we read or must write. Protobuf keeps the others, so an ACK echoes them too.
_SCHEMA = """
name: "lark_frame.proto"
message_type {
  name: "Header"
  field { number: 1 name: "key" type: TYPE_BYTES label: LABEL_REQUIRED }
  field { number: 2 name: "value" type: TYPE_BYTES label: LABEL_REQUIRED }
}
message_type {
  name: "Frame"
  field { number: 1 name: "seq_id" type: TYPE_UINT64 label: LABEL_REQUIRED }
  field { number: 2 name: "log_id" type: TYPE_UINT64 label: LABEL_REQUIRED }
  field { number: 3 name: "service" type: TYPE_INT32 label: LABEL_REQUIRED }
  field { number: 4 name: "method" type: TYPE_INT32 label: LABEL_REQUIRED }
  field { number: 5 name: "headers" type: TYPE_MESSAGE type_name: "Header" label: LABEL_REPEATED }
  field { number: 8 name: "payload" type: TYPE_BYTES label: LABEL_OPTIONAL }
}
"""
_Wire: Any = message_factory.GetMessages([text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto())])[
    "Frame"
]
_PATIENCE = 5  # seconds that the parts of an event wait for the next one
_HELD_LIMIT = 32 * 2**20


class Frame(Struct, frozen=True):
    type: str  # "event", "pong", or one that needs no answer
    id: str
    part: int
    parts: int
    payload: bytes
    raw: bytes


def parse(raw: bytes) -> Frame | None:
    """Decode a frame, or give None if it is broken."""
    try:
        wire = _Wire.FromString(raw)
        headers = {header.key: header.value.decode() for header in wire.headers}
        part, parts = int(headers.get(b"seq", 0)), int(headers.get(b"sum", 1))
    except (DecodeError, ValueError):
        return None
    if not wire.IsInitialized() or (parts > 1 and not 0 <= part < parts):
        return None
    return Frame(headers.get(b"type", ""), headers.get(b"message_id", ""), part, parts, wire.payload, raw)


def ping(service: int) -> bytes:
    wire = _Wire(seq_id=0, log_id=0, service=service, method=0, headers=[{"key": b"type", "value": b"ping"}])
    return bytes(wire.SerializeToString())


def ack(frame: Frame, *, handled: bool, seconds: float, answer: bytes | None = None) -> bytes:
    """Make an event's ACK, with any `answer` to a press. Unless it was `handled`, Lark pushes it again."""
    result: dict[str, object] = {"code": 200 if handled else 500}
    if answer is not None:
        result["data"] = base64.b64encode(answer).decode()
    wire = _Wire.FromString(frame.raw)
    wire.headers.add(key=b"biz_rt", value=b"%d" % (seconds * 1000))
    wire.payload = msgspec.json.encode(result)
    return bytes(wire.SerializeToString())


class Assembler:
    """Joins the parts of large events. What it forgets is never ACKed, so Lark pushes that again."""

    def __init__(self) -> None:
        self._events: dict[tuple[str, int], dict[int, bytes]] = {}
        self._held = 0
        self._last = 0.0

    def add(self, frame: Frame, now: float) -> bytes | None:
        """Add a frame, and give the whole payload if it completes it."""
        if frame.parts <= 1:
            return frame.payload
        if now - self._last > _PATIENCE or self._held > _HELD_LIMIT:
            self._events.clear()
            self._held = 0
        self._last = now
        self._held += len(frame.raw)
        parts = self._events.setdefault((frame.id, frame.parts), {})
        parts[frame.part] = frame.payload
        if len(parts) < frame.parts:
            return None
        del self._events[frame.id, frame.parts]
        whole = b"".join(parts[index] for index in range(frame.parts))
        self._held -= len(whole)
        return whole
