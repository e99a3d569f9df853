"""What went wrong with a call to Lark, and whether it may be made again."""

from enum import StrEnum
from typing import TypeVar

import msgspec

from longwatch.channels.shared.protocol import About, ChannelError, Outcome
from longwatch.errors import Code
from longwatch.text import one_line
from longwatch.texts import Action, Phrase

T = TypeVar("T")
GROUP_SCOPE = "im:message.group_msg"
_GRANT = Action(Phrase("grant it in the developer console"), "`longwatch doctor` says how to grant it")


class Cause(StrEnum):
    OUTAGE = "outage"
    MALFORMED = "malformed"
    RATE_LIMIT = "rate_limit"
    IN_PROGRESS = "in_progress"
    TOKEN = "token"
    CREDENTIALS = "credentials"
    SCOPE = "scope"
    APP = "app"
    QUOTA = "quota"
    CONNECTIONS = "connections"
    CHAT = "chat"
    GONE = "gone"
    NO_THREAD = "no_thread"
    EDIT = "edit"
    TOO_LARGE = "too_large"
    CARD = "card"
    FILTERED = "filtered"
    FILE = "file"
    OTHER = "other"


_ADVICE = {
    Cause.OUTAGE: Phrase("Lark did not answer{}; check the network and the App's base URL"),
    Cause.MALFORMED: Phrase("Lark's answer could not be understood{}; check the App's base URL"),
    Cause.RATE_LIMIT: Phrase("Lark is limiting calls{}; wait a moment"),
    Cause.IN_PROGRESS: Phrase("Lark is still busy with an earlier attempt{}; wait a moment"),
    Cause.TOKEN: Phrase("Lark refused its own access token{}; try again"),
    Cause.CREDENTIALS: Phrase(
        "Lark refused the App's id or secret{}; check both, and whether it is Feishu or Lark"
    ),
    Cause.SCOPE: Phrase("the App lacks a permission{}; {}"),
    Cause.APP: Phrase("the App or its bot is switched off{}; enable it in the developer console and publish"),
    Cause.QUOTA: Phrase("the tenant's monthly call quota is spent{}; raise it or wait for the next month"),
    Cause.CONNECTIONS: Phrase("the App has too many long connections{}; stop the other programs that use it"),
    Cause.CHAT: Phrase("the bot may not use that chat{}; check that it is a member and may speak there"),
    Cause.GONE: Phrase("the message or its Topic is gone{}; ask again in a new message"),
    Cause.NO_THREAD: Phrase("that message can't have a thread{}; ask again in a Topic or a DM"),
    Cause.EDIT: Phrase("that message can no longer be edited{}; send a new one"),
    Cause.TOO_LARGE: Phrase("it is too large for Lark{}; send less at a time"),
    Cause.CARD: Phrase("Lark refused the card{}; send it as text"),
    Cause.FILTERED: Phrase("Lark's content filter refused the message{}; read it on the web page"),
    Cause.FILE: Phrase("Lark refused the file{}; pass it on another way"),
    Cause.OTHER: Phrase("Lark refused the call{}; look the code up in Lark's documentation"),
}
_CODES = {
    Cause.RATE_LIMIT: (99991400, 230020),
    Cause.IN_PROGRESS: (230049, 200810),
    Cause.TOKEN: (99991661, 99991663, 99991671),
    Cause.CREDENTIALS: (10003, 10014, 10015, 1000040344, 1000040345, 1000040351),
    Cause.SCOPE: (99991672, 230027),
    Cause.APP: (230006, 234007, 99991662, 99991673),
    Cause.QUOTA: (99991403,),
    Cause.CONNECTIONS: (1000040350,),
    Cause.CHAT: (230002, 230013, 230018, 230035, 230038, 230050, 230053, 230075, 232009, 232011),
    Cause.GONE: (230011, 230019, 230110, 231003),
    Cause.NO_THREAD: (230071, 230072),
    Cause.EDIT: (230031,),
    Cause.TOO_LARGE: (230025, 200860, 234006, 234037),
    Cause.CARD: (230099,),
    Cause.FILTERED: (230022, 230028),
    Cause.FILE: (234003, 234004, 234010, 234038, 234043),
    Cause.OUTAGE: (1, 1000040343),
}
_CAUSES = {code: cause for cause, codes in _CODES.items() for code in codes}
_EDIT_REFUSALS = (230071, 230072, 230075)  # Lark gives these a second meaning on an edit
_ABOUT: dict[About, set[Cause]] = {
    "setup": {Cause.CREDENTIALS, Cause.SCOPE, Cause.APP, Cause.QUOTA},
    "content": {Cause.CARD, Cause.FILTERED, Cause.FILE, Cause.OTHER},
    "size": {Cause.TOO_LARGE},
    "gone": {Cause.GONE},
    "edit": {Cause.EDIT},
}
_UNCERTAIN = {Cause.OUTAGE, Cause.MALFORMED, Cause.IN_PROGRESS}
_PASSING = {Cause.RATE_LIMIT, Cause.TOKEN, *_UNCERTAIN}


class LarkError(ChannelError):
    """A failed call. If it `creates`, it may have reached Lark, and a repeat would add something."""

    def __init__(
        self, cause: Cause, detail: str = "", *, creates: bool = False, number: int = 0, wait: float = 0
    ) -> None:
        said = detail if isinstance(detail, Phrase) else one_line(f"{number or ''} {detail}", 300)
        if number == 230027:
            said = Phrase("{}; a group needs the scope {}", said, GROUP_SCOPE)
        remedy = [_GRANT] if cause is Cause.SCOPE else []
        super().__init__(
            Code(f"lark_{cause}"), _ADVICE[cause], Phrase(" ({})", said) if said else "", *remedy
        )
        self.cause = cause
        self.about = next((about for about, causes in _ABOUT.items() if cause in causes), None)
        self.number = number
        self.wait = wait
        if creates and cause in _UNCERTAIN:
            self.outcome = Outcome.AMBIGUOUS
        else:
            self.outcome = Outcome.RETRY if cause in _PASSING else Outcome.FINAL


def cause_of(number: int, status: int, method: str) -> Cause:
    """Give the meaning of Lark's error `number`, which came with this HTTP status."""
    if number in _EDIT_REFUSALS and method in ("PUT", "PATCH"):
        return Cause.EDIT
    if number in _CAUSES:
        return _CAUSES[number]
    if status == 429:
        return Cause.RATE_LIMIT
    return Cause.OUTAGE if status >= 500 else Cause.OTHER


def decode(data: bytes | str | msgspec.Raw, kind: type[T], *, creates: bool = False) -> T:
    """Decode Lark's JSON as `kind`. Not strict, because Lark writes numbers as strings."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise LarkError(Cause.MALFORMED, str(error), creates=creates) from None
