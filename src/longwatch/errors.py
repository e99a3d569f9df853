"""Refusals that a person is meant to read."""

from enum import auto

from longwatch.open_enum import OpenEnum
from longwatch.texts import Phrase, english


class Code(OpenEnum):
    """Why something was refused or failed, for programs. A released value never changes.

    Codes that follow from another enum, such as a host's `Failure` or a goal's state, are made by value.
    """

    ALREADY_EXISTS = auto()
    ATTACHMENT = auto()
    BAD_BACKUP = auto()
    BAD_BRANCH = auto()
    BAD_AGENT = auto()
    BAD_BUDGET = auto()
    BAD_CONFIG = auto()
    BAD_CRON = auto()
    BAD_DOMAIN = auto()
    BAD_DURATION = auto()
    BAD_EFFORT = auto()
    BAD_ENV = auto()
    BAD_GLOB = auto()
    BAD_HIDE = auto()
    BAD_HOST = auto()
    BAD_ID = auto()
    BAD_LEASE = auto()
    BAD_LINE = auto()
    BAD_MEASURE = auto()
    BAD_METHOD = auto()
    BAD_NAME = auto()
    BAD_ORIGIN = auto()
    BAD_PAGE = auto()
    BAD_PATH = auto()
    BAD_PLAN = auto()
    BAD_PORT = auto()
    BAD_PRIORITY = auto()
    BAD_PROJECT = auto()
    BAD_REQUEST = auto()
    BAD_SECRETS = auto()
    BAD_TEXT = auto()
    BAD_TIME = auto()
    BAD_URL = auto()
    BAD_VALUE = auto()
    BAD_WAIT = auto()
    BAD_WORKERS = auto()
    BAD_ZONE = auto()
    BOUND = auto()
    BRANCH = auto()
    BRANCH_CHANGED = auto()
    BUDGET = auto()
    BUSY = auto()
    CANNOT_LISTEN = auto()
    CHANNEL_LOST = auto()
    CHECK_CANNOT_START = auto()
    CHECK_FAILED = auto()
    COMMAND = auto()
    CONFIRMED_EARLY = auto()
    CONFLICT = auto()
    CONFLICT_MARKERS = auto()
    COPY_DIFFERS = auto()
    CYCLE = auto()
    DEMO = auto()
    DISK_FULL = auto()
    DISK_LIMIT = auto()
    EMPTY_TEXT = auto()
    EXISTS = auto()
    FAILED = auto()
    FILE_ERROR = auto()
    FILTERED_FILES = auto()
    FORBIDDEN = auto()
    GIT = auto()
    GIT_FAILED = auto()
    GOAL = auto()
    HISTORY_LOST = auto()
    INTERNAL = auto()
    INTERRUPTED = auto()
    LARK_REGISTRATION = auto()
    LARK_REGISTRATION_DENIED = auto()
    LARK_REGISTRATION_EXPIRED = auto()
    LEASE_LOST = auto()
    LIVE_CHECK = auto()
    LOGIN = auto()
    MACHINE_UP = auto()
    MANUAL = auto()
    MEMORY_LIMIT = auto()
    MERGE_CONFLICT = auto()
    MERGE_IN_PROGRESS = auto()
    MODEL_UNAVAILABLE = auto()
    NEEDS_YES = auto()
    NEWER_BACKUP = auto()
    NEWER_STORE = auto()
    NOTHING_COMMITTED = auto()
    NOTHING_PROPOSED = auto()
    NOTHING_TO_UNDO = auto()
    NOT_A_PROJECT = auto()
    NOT_ADDED = auto()
    NOT_APPROVED = auto()
    NOT_DONE = auto()
    NOT_ELSEWHERE = auto()
    NOT_EMPTY = auto()
    NOT_FOUND = auto()
    NOT_MANUAL = auto()
    NOT_OURS = auto()
    NOT_READY = auto()
    NOT_REFUSED = auto()
    NOT_UNDONE = auto()
    NOT_WAITING = auto()
    NOT_WRITTEN = auto()
    NO_APP = auto()
    NO_BRANCH = auto()
    NO_CHECKOUT = auto()
    NO_COMMAND = auto()
    NO_COMMITS = auto()
    NO_DELEGATION = auto()
    NO_DRIVER = auto()
    NO_FILE = auto()
    NO_FOLDER = auto()
    NO_GIT = auto()
    NO_MERGE_BASE = auto()
    NO_NUMBER = auto()
    NO_PROJECT = auto()
    NO_REPOSITORY = auto()
    NO_SECRET = auto()
    NO_SNAPSHOT = auto()
    NO_SSLMODE = auto()
    NO_PRICE = auto()
    NO_START = auto()
    NO_STATE = auto()
    NO_STORE = auto()
    NO_TIMES = auto()
    NO_TODOS = auto()
    NO_WORKSPACE = auto()
    ONE_SHOT = auto()
    ON_BRANCH = auto()
    OTHER_ACCESS = auto()
    OTHER_BASE = auto()
    OTHER_GOAL = auto()
    OTHER_HOST = auto()
    OTHER_KIND = auto()
    OTHER_MACHINE = auto()
    OTHER_MOVE = auto()
    OTHER_PLACE = auto()
    OWN_PORT = auto()
    OUTPUT_EDITED = auto()
    PAUSED = auto()
    PORT_IN_USE = auto()
    PREMERGE_FAILED = auto()
    PROPOSAL_EXPIRED = auto()
    PULL_REQUEST = auto()
    PUSH_REFUSED = auto()
    QUESTION = auto()
    QUEUE_FULL = auto()
    RATE_LIMIT = auto()
    RECALLED = auto()
    REQUEST_REUSED = auto()
    REVOKED = auto()
    RUNNER_RETIRED = auto()
    RUNNING = auto()
    SANDBOX = auto()
    SCAN = auto()
    SERVICE_FAILED = auto()
    SETTLED = auto()
    SETUP_FAILED = auto()
    SHUTTING_DOWN = auto()
    STALE = auto()
    STEWARD = auto()
    STILL_NEEDED = auto()
    STILL_RUNNING = auto()
    STOPPED = auto()
    STOP_PENDING = auto()
    STORE_BUSY = auto()
    STORE_DAMAGED = auto()
    STORE_FORBIDDEN = auto()
    STORE_MOVED = auto()
    STORE_UNREACHABLE = auto()
    SUBMODULE_EDITED = auto()
    SUBMODULE_REMOVED = auto()
    SYSTEM = auto()
    TIMEOUT = auto()
    TODO = auto()
    TODOS_OPEN = auto()
    TODO_OPEN = auto()
    TODO_WAITS = auto()
    TOO_LARGE = auto()
    TOO_MANY = auto()
    TURN_ENDED = auto()
    UNAUTHORIZED = auto()
    UNCHECKED = auto()
    UNCOMMITTED_WORK = auto()
    UNDONE = auto()
    UNDO_CONFLICT = auto()
    UNKNOWN_BASE = auto()
    UNKNOWN_HOST = auto()
    UNSET = auto()
    UNVERIFIED = auto()
    USAGE = auto()
    USAGE_LIMIT = auto()
    VERDICT = auto()
    WHICH_APP = auto()
    WHICH_TAG = auto()
    WORKSPACE_CHANGED = auto()
    WORKTREE_LOST = auto()


class LongwatchError(Exception):
    """`message` is one line that names the cause and the next step. It takes values as a `Phrase` does."""

    output: str | None = None  # of a check that failed, for a worker who needs more than one line

    def __init__(self, code: Code, message: str, /, *values: object) -> None:
        self.code = code
        self.message = Phrase(message, *values)
        super().__init__(code, self.message)

    def __str__(self) -> str:
        return english(self.message)


class Invalid(LongwatchError):
    """The input is malformed, or past a limit."""


class Misused(Invalid):
    """Options that don't go together, or none where one is needed. A command shows it as wrong usage."""


class NotFound(LongwatchError):
    """The input names something that does not exist."""


class Forbidden(LongwatchError):
    """This actor may not do that."""


class Conflict(LongwatchError):
    """The present state does not allow it."""


class Unavailable(LongwatchError):
    """Something that longwatch depends on is missing, full or out of reach."""
