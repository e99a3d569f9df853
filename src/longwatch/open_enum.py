"""An enum for stored names, of which a store may hold more than this version lists."""

from enum import StrEnum
from typing import Self


class OpenEnum(StrEnum):
    """Calling it with an unlisted value gives a member that equals that value, so compare with `==`."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str):
            return None
        member = str.__new__(cls, value)
        member._name_, member._value_ = value.upper(), str(value)
        return member
