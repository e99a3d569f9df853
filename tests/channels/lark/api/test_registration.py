import asyncio

import pytest

from longwatch.channels.lark.api.brands import Brand
from longwatch.channels.lark.api.client import Client
from longwatch.channels.lark.api.permissions import GROUP_SCOPE, find_lacking
from longwatch.channels.lark.api.registration import register
from longwatch.errors import Forbidden, Unavailable


def registration(lark, show):
    brands = (Brand(f"{lark.url}/{name}-api", lark.accounts_url(name)) for name in ("feishu", "lark"))
    return register(show, *brands)


@pytest.mark.parametrize(("brand", "addons"), [("feishu", True), ("lark", False)])
async def test_a_scan_creates_an_app_at_its_own_brand_despite_an_outage(lark, brand, addons):
    lark.behaviour.honours_addons = addons
    lark.garble("registration", when=lambda call: call.body["action"] == "poll")
    links = asyncio.Queue()
    waiting = asyncio.create_task(registration(lark, links.put_nowait))
    await asyncio.to_thread(lark.wait_for_calls, "registration", 5)
    app = lark.scan(await links.get(), "ann", brand=brand)
    made = await waiting
    assert (made.app_id, made.owner, made.base_url) == (app.id, app.open_id("ann"), f"{lark.url}/{brand}-api")
    assert made.secret not in repr(made)
    async with Client(made.app_id, made.secret, lark.url) as client:
        lacking = await find_lacking(client)
    assert (GROUP_SCOPE in lacking.scopes_url) is not addons
    assert not lacking.events


async def test_a_declined_registration_says_so(lark):
    with pytest.raises(Forbidden, match="declined"):
        await registration(lark, lambda link: lark.scan(link, "ann", approve=False))


async def test_a_code_that_nobody_scans_expires(lark):
    lark.tamper("registration", lambda answer: answer.update(expires_in=0.05), times=2)
    with pytest.raises(Unavailable, match="expired"):
        await registration(lark, lambda link: None)
