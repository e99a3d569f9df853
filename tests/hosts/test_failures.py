"""The one table of failures, against each real host and against what its maker documents."""

import json
import subprocess

import pytest
from acp import RequestError
from codex_cli_bin import bundled_codex_path
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.turns.failures import REMEDIES, Remedy
from longwatch.hosts import failures
from longwatch.hosts.acp import reader
from longwatch.hosts.codex.failures import turn_failure
from longwatch.hosts.codex.messages import Problem
from longwatch.hosts.failures import Failure, classify
from longwatch.hosts.protocol import Prompt
from longwatch.testing.hosts import HOSTS
from longwatch.testing.model import Fail
from tests.support.heard import Heard
from tests.support.hosts import failure_of

CUT = "stream disconnected before completion: "
REFUSALS = [
    (400, "The encrypted content could not be verified", Failure.REJECTED, "encrypted content"),
    (422, "Nobody has seen this before", Failure.REJECTED, "Nobody has seen"),
    (400, "The 'x' model is not supported with a ChatGPT account", Failure.MODEL, "not supported"),
    (400, "This organization has been disabled.", Failure.REFUSED, "disabled"),
    (400, "You have reached your specified API usage limits", Failure.REFUSED, "specified API usage"),
    (400, "Your credit balance is too low", Failure.REFUSED, "balance is too low"),
    (403, "Your billing is not active", Failure.REFUSED, "billing is not active"),
    (400, "Invalid schema for function 'get_quota'", Failure.REJECTED, "Invalid schema"),
    (400, "messages.401: a call has no result", Failure.REJECTED, "has no result"),
    (400, "input[512] has a bad `timeout` and connection_id", Failure.REJECTED, "input[512]"),
    (400, "Output blocked by content filtering policy", Failure.REFUSED, "filtering policy"),
]


@pytest.mark.parametrize("host_name", HOSTS)
async def test_every_host_tells_refusals_apart_and_keeps_the_providers_words(rig, model):
    host = await rig.start()

    for status, message, failure, words in REFUSALS:
        model.script = lambda _, step=Fail(status, message=message): step  # noqa: B008
        error = await failure_of(host.run(Prompt("Hello"), Heard()))
        assert error.failure is failure and words in error.message and "{" not in error.message


@given(
    status=st.integers(400, 499).filter(lambda status: status not in (408, 429)),
    words=st.text() | st.sampled_from(["connection timed out", "overloaded", "rate limit", "502"]),
    name=st.sampled_from([None, "other", "unknown", "httpConnectionFailed", "server_error"]),
)
def test_a_4xx_is_never_an_outage(status, words, name):
    assert classify(words, name, status) not in (Failure.UNAVAILABLE, Failure.RATE_LIMIT)


@given(status=st.integers(500, 599), words=st.text() | st.sampled_from([case[1] for case in REFUSALS]))
def test_a_5xx_is_always_an_outage(status, words):
    assert classify(words, None, status) is Failure.UNAVAILABLE


def test_every_error_in_codexs_schema_is_in_the_table(tmp_path):
    command = [
        bundled_codex_path(),
        "app-server",
        "generate-json-schema",
        "--experimental",
        "--out",
        tmp_path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    schema = json.loads((tmp_path / "ServerNotification.json").read_text())["definitions"]["CodexErrorInfo"]

    names = {name for kind in schema["anyOf"] for name in kind.get("enum") or kind.get("required", ())}

    assert names - set(failures._BY_NAME) == {"other"}


@pytest.mark.parametrize(
    ("problem", "remedy"),
    [
        (Problem("This was flagged.", "cyberPolicy"), Remedy.OWNER),
        (Problem("Quota exceeded. Check your plan and billing details.", "usageLimitExceeded"), Remedy.OWNER),
        (Problem('{"detail": "The connection field is wrong"}', "other"), Remedy.AFRESH),
        (Problem("<html>Bad Request</html>", "other"), Remedy.AFRESH),
        (Problem(f"{CUT}Incomplete response returned, reason: content_filter", "other"), Remedy.OWNER),
        (Problem(f"{CUT}Invalid image.", "other"), Remedy.AFRESH),
        (Problem(f"{CUT}invalid peer certificate: UnknownIssuer", "other"), Remedy.WAIT),
        (Problem(f"{CUT}An error occurred while processing your request.", "other"), Remedy.WAIT),
        (Problem("Failed to refresh token: 503 Service Unavailable", "other"), Remedy.WAIT),
        (Problem("workspace routing discovery timed out", "other"), Remedy.WAIT),
        (Problem("Failed to load cloud config bundle (workspace-managed policies).", "other"), Remedy.WAIT),
        (Problem("Connection failed", {"httpConnectionFailed": {"httpStatusCode": None}}), Remedy.WAIT),
    ],
)
def test_codexs_errors_get_their_remedy(problem, remedy):
    assert REMEDIES[turn_failure(problem, None).failure] is remedy


@pytest.mark.parametrize(
    ("error", "silence", "failure"),
    [
        (RequestError.auth_required(), 0, Failure.LOGIN),
        (RequestError.quota_exceeded(), 0, Failure.USAGE_LIMIT),
        (RequestError.overloaded(), 0, Failure.UNAVAILABLE),
        (RequestError(-32603, "Internal error: Cannot connect to API"), 1, Failure.UNAVAILABLE),
        (RequestError(-32603, "Internal error: 503 try later"), 1, Failure.UNAVAILABLE),
        (RequestError(-32603, "Internal error", {"code": "ECONNRESET"}), 1, Failure.UNAVAILABLE),
        (RequestError(-32603, "Internal error: 'stream' must be true in messages.429"), 1, Failure.REJECTED),
        (RequestError(-32603, "Internal error: no"), 1, Failure.REJECTED),
        (RequestError(-32603, "Internal error: no"), 70, Failure.UNAVAILABLE),
    ],
)
def test_an_acp_error_is_known_by_its_code_or_by_how_long_it_took(error, silence, failure):
    assert reader.classify("acp:x", error, silence).failure is failure
