"""The real Codex under a ChatGPT login."""

import asyncio
import json
import os
import threading
import time

import pytest

from longwatch.hosts.failures import Failure, HostError
from longwatch.testing.model import Fail, Hold, Say, Shell, Tokens
from tests.support.codex import codex, host_for, say
from tests.support.goals import detached, sleepers
from tests.support.heard import Heard
from tests.support.hosts import failure_of
from tests.support.waiting import eventually, is_running


async def start(confined):
    async with codex(confined()):
        pass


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


@pytest.mark.parametrize("how", ["unreachable", "overloaded"])
@pytest.mark.parametrize("lifetime", [86_400, -1], ids=["fresh token", "old token"])
async def test_an_account_out_of_reach_is_an_outage(confined, chatgpt, how, lifetime):
    chatgpt.account.log_in(lifetime)
    chatgpt.fail(how)

    error = await failure_of(start(confined))
    chatgpt.recover()

    assert error.failure is Failure.UNAVAILABLE and "outage" in error.message
    await start(confined)


async def test_a_refresh_that_meets_an_outage_is_no_lost_login(confined, chatgpt):
    chatgpt.account.expire()
    chatgpt.account.refresh_status = 503

    assert (await failure_of(start(confined))).failure is Failure.UNAVAILABLE


async def test_a_revoked_login_is_asked_for_again(confined, chatgpt):
    async with codex(confined()) as host:
        await say(host)
        chatgpt.account.revoke()
        errors = [await failure_of(say(host)), await failure_of(start(confined))]

    for error in errors:
        assert error.failure is Failure.LOGIN and "`longwatch login --host codex`" in error.message


@pytest.mark.parametrize("when", ["at the start", "in a turn"])
async def test_a_stop_during_a_refresh_ends_the_commands_and_keeps_the_login(confined, model, chatgpt, when):
    account, host = chatgpt.account, host_for(confined())
    account.answering.clear()
    if when == "at the start":
        account.log_in(-1)
        work, commands = asyncio.create_task(host.start()), []
    else:
        release = threading.Event()
        model.script = [Shell(detached(), background=True), Hold(release, Shell("true"))]
        await host.start()
        work = asyncio.create_task(say(host))
        await model.arrival(2)
        await eventually(lambda: len(sleepers(os.getpid())) == 2, "the agent's commands")
        commands = sleepers(os.getpid())
        account.expire()
        release.set()
    await eventually(lambda: account.refreshes, "the refresh")

    stop = asyncio.create_task(host.close())
    await eventually(lambda: not any(map(is_running, commands)), "the commands to end")
    assert not (await asyncio.wait([stop], timeout=0.3))[0]
    account.answering.set()
    await asyncio.gather(stop, work, return_exceptions=True)

    account.expire()
    await start(confined)
    assert account.refreshes == 2


async def test_a_refresh_in_another_persons_turn_is_saved_for_the_owner(confined, chatgpt):
    chatgpt.account.expire()
    async with codex(confined(guest=True)) as host:
        await say(host)

    chatgpt.account.expire()
    await start(confined)

    assert chatgpt.account.refreshes == 2


async def test_the_owner_is_told_that_other_people_cannot_use_a_keyring(confined, chatgpt):
    chatgpt.account.auth_file.unlink()

    error = await failure_of(start(lambda: confined(guest=True)))

    assert error.failure is Failure.LOGIN and "cli_auth_credentials_store" in error.message
