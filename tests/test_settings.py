"""`config.toml` as people type it and editors save it."""

import pytest

from longwatch.errors import Invalid
from longwatch.settings import Settings, Steward, load_settings

CLEAN = 'host = "claude"\n[steward]\nhost = "acp:Mine"\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", " \r\n\r\n"),
        CLEAN.replace("cl", "Cl").replace("acp", "ACP"),
    ],
)
def test_it_reads_like_a_clean_one(default_review, home, text):
    home.config.write_bytes(text.encode())
    assert load_settings(home) == Settings(host="claude", steward=Steward(host="acp:Mine"))


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ("host = “codex”".encode(), "line 1.*straight quotes"),
        (b"daily_tokens = 20,000,000", "line 1.*without commas"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
        (b"lease_seconds = inf", "lease_seconds"),
        (b"daily_tokens = 99999999999999999999", "daily_tokens"),
    ],
)
def test_one_that_cannot_be_used_is_refused_with_the_cause(home, saved, cause):
    home.config.write_bytes(saved)
    with pytest.raises(Invalid, match=cause):
        load_settings(home)
