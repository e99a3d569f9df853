"""The long connection's frames, written straight from protobuf's encoding rules."""

from collections.abc import Iterator
from dataclasses import dataclass

CONTROL, DATA = 0, 1


@dataclass
class Frame:
    sequence: int
    service: int
    method: int
    headers: dict[str, str]
    payload: bytes = b""

    def encode(self) -> bytes:
        numbers = (self.sequence, self.sequence, self.service, self.method)
        fields = [_varint(number << 3) + _varint(value) for number, value in enumerate(numbers, 1)]
        for key, value in self.headers.items():
            fields.append(_chunk(5, _chunk(1, key.encode()) + _chunk(2, value.encode())))
        return b"".join([*fields, _chunk(8, self.payload), _chunk(9, b"log-%d" % self.sequence)])

    @classmethod
    def decode(cls, data: bytes) -> "Frame":
        fields = list(_fields(data))
        numbers = {number: value for number, value, _ in fields}
        pairs = (
            [text.decode() for _, _, text in _fields(chunk)] for number, _, chunk in fields if number == 5
        )
        payload = b"".join(chunk for number, _, chunk in fields if number == 8)
        return cls(numbers[1], numbers[3], numbers[4], {pair[0]: pair[1] for pair in pairs}, payload)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _chunk(number: int, data: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _fields(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Each field's number, its value or length, and its bytes."""
    at = 0

    def varint() -> int:
        nonlocal at
        at += 1
        return data[at - 1] if data[at - 1] < 128 else data[at - 1] & 127 | varint() << 7

    while at < len(data):
        tag, value = varint(), varint()
        length = value if tag & 7 == 2 else 0
        yield tag >> 3, value, data[at : at + length]
        at += length
