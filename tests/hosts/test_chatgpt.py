"""The real Codex under a ChatGPT login."""

import json
import time

import pytest

from longwatch.hosts.failures import Failure, HostError
from longwatch.testing.model import Fail, Say, Tokens
from tests.support.codex import Heard, codex, say


async def test_a_login_reaches_codexs_own_model_over_one_socket(confined, model, chatgpt):
    model.script = [Say("noted", Tokens(900, 100, 30)), Say("8123")]

    async with codex(confined()) as host:
        await say(host, "the port is 8123")
        assert await say(host, "which port?") == "8123"

    assert host.session.provider == "openai" and model.requests[0].model.startswith("gpt-")
    assert "the port is 8123\nnoted" in model.requests[1].text
    assert chatgpt.paths.count("/backend-api/codex/responses") == 1
    assert chatgpt.reported == Tokens(1000, 100, 50)


async def test_a_refused_access_token_is_refreshed_and_saved(confined, model, chatgpt):
    def refresh_token():
        return json.loads(chatgpt.account.auth_file.read_text())["tokens"]["refresh_token"]

    before = refresh_token()
    async with codex(confined()) as host:
        await say(host)
        chatgpt.account.expire()
        assert await say(host) == "ok"

    assert chatgpt.account.refreshes == 1 and refresh_token() != before


async def test_a_full_history_is_compacted_by_the_service(confined, model, chatgpt):
    model.script = [Say("a long answer", Tokens(2_000_000, 0, 20))]
    heard = Heard()

    async with codex(confined()) as host:
        await say(host)
        await say(host, listener=heard)

    assert chatgpt.gateway.compactions == 1 and "a long answer" not in model.requests[-1].text
    assert [activity.kind for activity in heard.activities] == ["compaction"]
    assert chatgpt.reported == Tokens(2_007_100, 0, 740)


async def test_the_plans_limit_comes_with_its_reset_time(confined, model, chatgpt):
    resets = int(time.time()) + 3600
    model.script = [Fail(429, "usage_limit", resets)]

    async with codex(confined()) as host:
        with pytest.raises(HostError) as caught:
            await say(host)

    assert (caught.value.failure, caught.value.resets) == (Failure.USAGE_LIMIT, resets)
