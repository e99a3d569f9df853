"""Boards, schedules, bindings, replies and forms tell the truth, and can be put right where they stand."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from longwatch.core.base import attention, outbox
from longwatch.core.base.actors import OWNER
from longwatch.core.base.model import ConversationSpec, TurnKind
from longwatch.core.base.values import Route
from longwatch.core.channels import bindings, deliveries
from longwatch.core.channels.grants import App
from longwatch.core.turns import conversations, spending, turns
from longwatch.store.database import open_store
from longwatch.testing.model import Call
from longwatch.texts.actions import Do
from longwatch.web.wording import BUTTONS
from tests.support.browser import press, visit
from tests.support.goals import CHECK, fixing, steps


@pytest.fixture
def stored(service, home):
    with closing(open_store(home)) as store:
        yield store


def test_a_workspace_of_the_same_name_gets_no_grant_or_schedule(page, model, service, stored, shop, tmp_path):
    api = service.owner
    api.post("/workspaces", name="shop", dir=str(shop))
    api.post("/schedules", objective="Tidy up", workspace="shop", every=86400)
    stored.write(bindings.add_app, OWNER, App(id="cli_a", base_url=model.url, owner="ou_a", bot="ou_bot"))
    api.post("/bindings", chat="oc_team", workspace="shop", allow=["all"])
    visit(page, "/workspaces")
    row, asked = page.locator("#workspace-shop"), []
    row.get_by_text("Edit").click()
    row.get_by_label("Allow the network").check()
    page.on("dialog", lambda dialog: asked.append(dialog.message))
    press(row, "Remove")
    expect(page.locator("#workspace-list")).to_contain_text("No workspaces yet")
    assert "oc_team, s1" in asked[0]

    (tmp_path / "secret").mkdir()
    api.post("/workspaces", name="shop", dir=str(tmp_path / "secret"))

    visit(page, "/workspaces")
    expect(row).not_to_contain_text("Used by")
    expect(row.get_by_label("Allow the network")).not_to_be_checked()
    expect(page.locator("#channels")).not_to_contain_text("oc_team")
    visit(page, "/schedules/s1")
    expect(page.locator("#head .problem")).to_contain_text("removed")
    expect(page.get_by_role("button", name="Run it now")).to_have_count(0)


def test_binding_a_chat_again_is_refused_and_its_grant_is_edited_in_place(page, model, service, stored, shop):
    service.owner.post("/workspaces", name="shop", dir=str(shop))
    stored.write(bindings.add_app, OWNER, App(id="cli_a", base_url=model.url, owner="ou_a", bot="ou_bot"))
    service.owner.post("/bindings", chat="oc_team", workspace="shop", allow=["ou_ann"])
    visit(page, "/workspaces")
    page.get_by_text("Bind a chat").click()
    page.get_by_label("The chat's id").fill("oc_team")
    press(page, "Bind the chat")
    expect(page.locator("#new-binding .feedback")).to_contain_text("already")

    row = page.locator("#channels .row", has_text="oc_team")
    row.get_by_text("Edit").click()
    row.get_by_label("May change files").check()
    press(row, "Save")
    expect(row.locator(".meta")).to_contain_text("May change files You, ou_ann")


def test_the_board_is_in_run_order_and_says_what_each_card_waits_for(page, service, shop):
    api = service.owner
    api.post("/goals", objective="Ship", dir=str(shop), manual=True)
    api.post("/goals/g1/todos", title="Late", priority=200)
    for number in range(20):
        api.post("/goals/g1/todos", title=f"Blocked {number}", after=["t1"], priority=1)
    api.post("/goals/g1/todos", title="Urgent", priority=5)
    visit(page, "/goals/g1")

    expect(page.locator("#column-ready .card > a")).to_have_text(["Urgent", "Late"])
    expect(page.locator("#card-t2").get_by_role("link", name="t1")).to_be_visible()
    assert api.post("/goals/g1/claim")["todo"]["title"] == "Urgent"


def test_an_open_schedule_shows_each_unmet_time_and_is_paused_edited_and_run(page, service, tmp_path):
    (folder := tmp_path / "plain").mkdir()
    spec = {"objective": "Tidy up", "dir": str(folder), "checks": ["make tidy"], "max_turns": 7}
    service.owner.post("/schedules", every=86400, when="false", network=True, **spec)
    visit(page, "/schedules/s1")
    expect(page.locator("#head")).to_contain_text(
        re.compile(r"Next: .*20\d\d.*UTC.*Edits the folder in place", re.S)
    )
    expect(page.locator("#each-run dl")).to_contain_text(re.compile("make tidy.*7 turns", re.S))

    service.owner.patch("/schedules/s1", every=1)
    expect(page.locator("#history .badge").first).to_be_visible()
    press(page, "Pause")
    expect(page.locator("#head .badge").first).to_have_text("Paused")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Objective").fill("Tidy up well")
    press(page, "Save")
    expect(page.locator("h1")).to_have_text("Tidy up well")
    visit(page, "/schedules/s1")
    page.get_by_text("Edit", exact=True).click()
    press(page, "Take back all network access")
    expect(page.locator("#each-run dl")).to_contain_text("Network off")
    press(page, "Run it now")
    page.wait_for_url("**/goals/g1")


def test_an_item_with_a_slash_is_dismissed_and_a_refused_reply_is_given_up(page, stored):
    stored.write(attention.raise_item, "channel", "lark:cli_a/oc_team", "the bot has left")
    press(page, "Dismiss")
    expect(page.locator("h1")).to_have_text("Nothing needs you")

    stored.write(outbox.owe, Route("lark:cli_a", "oc_a"), "answer", "key", {"id": "u1", "text": "words"})
    stored.write(deliveries.settle, "o1", "refused", "the filter")
    visit(page, "/replies/o1")
    press(page, "Try again now")
    expect(page.locator("#head .badge")).to_have_text("Still trying")
    stored.write(deliveries.postpone, "o1", "no answer")
    expect(page.locator("#tried")).to_contain_text("Failed tries: 1")
    press(page, "Give it up")
    expect(page.locator("#controls")).to_have_count(0)
    visit(page, "/replies")
    expect(page.locator("#replies")).not_to_contain_text("has been delivered")


def test_a_form_shows_its_folded_fault_keeps_a_paths_case_and_stays_clear_of_the_bar(page):
    page.set_viewport_size({"width": 390, "height": 600})
    visit(page, "/goals/new")
    page.get_by_label("Objective").fill("Ship")
    page.get_by_label("Workspace or folder").fill("/var/nowhere")
    page.get_by_text("Budget, agent and access").click()
    page.get_by_label("Turns").fill("0")
    page.get_by_text("Budget, agent and access").click()
    press(page, "Add the goal")
    expect(page.get_by_label("Turns")).to_be_focused()

    page.get_by_label("Turns").fill("1")
    covered = """() => {
        const field = document.activeElement, { x, y, width, height } = field.getBoundingClientRect();
        return !field.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }"""
    for _ in range(15):
        page.keyboard.press("Tab")
        assert not page.evaluate(covered)
    press(page, "Add the goal")
    expect(page.locator("#new-goal .feedback")).to_contain_text("/var/nowhere", use_inner_text=True)
    expect(page.locator("#new-goal .feedback")).not_to_contain_text(re.compile("--|longwatch "))


def test_spending_reaches_every_row(page, stored, home, shop):
    def spend(tx, tokens):
        spec = ConversationSpec(dir=str(shop), machine=home.machine)
        chat = conversations.start_conversation(tx, OWNER, spec).id
        turn = turns.queue_turn(tx, TurnKind.CHAT, conversation=chat, started=tx.now)
        spending.charge(tx, turn.id, tokens)
        turns.end_turn(tx, turn.id, turns.Ending())

    stored.write(lambda tx: [spend(tx, tokens) for tokens in range(1, 61)])
    visit(page, "/spending")
    page.locator("#by-subject").get_by_role("link", name="Next").click()

    expect(page.locator("#by-subject tbody a").last).to_have_text("c1")


def test_a_goal_is_found_by_its_words_and_its_parked_todo_is_woken(page, model, service, shop):
    model.script = steps(Call("wait", seconds=3600))
    service.owner.post("/goals", objective="Ärger im Laden", dir=str(shop), checks=[CHECK])
    service.owner.post("/goals", objective="Something else", dir=str(shop), manual=True)
    visit(page, "/goals")
    page.get_by_label("Search goals").fill("ärger")
    page.keyboard.press("Enter")
    page.wait_for_url("**search=*")
    expect(page.locator("main")).to_contain_text("Ärger im Laden")
    expect(page.locator("main")).not_to_contain_text("Something else")

    visit(page, "/todos/t1")
    expect(page.get_by_role("button", name="Wake it now")).to_be_visible()
    model.script = fixing()
    press(page, "Wake it now")
    expect(page.locator("#head .badge").first).to_have_text("Verified")


def test_a_misspelt_pattern_is_marked_and_the_network_is_allowed_where_a_refusal_points(page, service, shop):
    api = service.owner
    api.post("/schedules", objective="Tidy", dir=str(shop), every=86400, protect=["kpet.*"])
    visit(page, "/schedules/s1")
    expect(page.locator("#each-run dl")).to_contain_text(re.compile(r"kpet\.\*\s+Matched no file"))

    api.post("/goals", objective="Ship", dir=str(shop), paused=True)
    visit(page, BUTTONS[Do.ALLOW].address.format(goal="g1"))
    page.locator(":target").get_by_label("Allow the network").check()
    press(page, "Save")
    page.wait_for_url("**/goals/g1")
    assert api.get("/goals/g1")["access"]["network"]
