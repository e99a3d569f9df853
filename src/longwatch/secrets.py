"""Secrets by name, in one file that only the owner can read."""

import fcntl
import os

import msgspec

from longwatch.errors import Code, Invalid
from longwatch.home import Home


def read_secrets(home: Home) -> dict[str, str]:
    try:
        return msgspec.json.decode(home.secrets.read_bytes(), type=dict[str, str])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError as error:
        message = "{} is damaged ({}); repair or remove it"
        raise Invalid(Code.BAD_SECRETS, message, home.secrets, error) from None


def write_secret(home: Home, name: str, value: str | None) -> None:
    """Set one secret, or remove it. The file is replaced whole, so a crash leaves the old or the new."""
    folder = os.open(home.state, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        secrets = {
            key: kept for key, kept in (read_secrets(home) | {name: value}).items() if kept is not None
        }
        draft = home.secrets.with_suffix(".new")
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(secrets))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(home.secrets)
        os.fsync(folder)
    finally:
        os.close(folder)
