"""Codex, driven over its app-server protocol."""

import os
import shutil

from codex_cli_bin import bundled_codex_path

from longwatch.settings import Settings
from longwatch.texts import Phrase


def binary(settings: Settings) -> str:
    named = os.path.expanduser(settings.codex.binary or bundled_codex_path())
    return os.path.abspath(shutil.which(named) or named)


def problem(settings: Settings) -> str | None:
    if settings.codex.binary and not shutil.which(os.path.expanduser(settings.codex.binary)):
        return Phrase(
            "there is no program {}; install Codex there, or remove codex.binary from config.toml to use "
            "the one that comes with longwatch",
            settings.codex.binary,
        )
    return None
