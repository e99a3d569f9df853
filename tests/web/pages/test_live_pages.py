"""What a live update must leave alone, and what a lost connection must not lose."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from longwatch.core.base.actors import OWNER
from longwatch.core.goals import gates, notes
from longwatch.store.database import open_store
from tests.support.browser import lose_answer, visit


@pytest.fixture
def outside(home, service, tmp_path):
    """Another process's way in, with one goal."""
    service.owner.post("/goals", objective="Ship", dir=str(tmp_path), manual=True)
    with closing(open_store(home)) as opened:
        yield opened


def test_an_update_keeps_typing_focus_scroll_and_open_details(page, service, outside):
    for number in range(8):
        service.owner.post("/goals/g1/todos", title=f"Step {number}", after=[f"t{number}"] if number else [])
    visit(page, "/goals/g1")
    page.get_by_text("Add a todo").click()
    page.get_by_label("After these todos").fill("t1")
    page.locator("#graph").evaluate("graph => graph.scrollLeft = 300")
    page.get_by_label("Title").press_sequentially("Half a thought")
    page.keyboard.press("Home")
    place = page.get_by_label("Title").bounding_box()
    assert page.evaluate("scrollY") > 0

    outside.write(gates.open_gate, OWNER, "g1", "Friday?")
    outside.write(notes.add_note, OWNER, "g1", "Meanwhile")
    expect(page.locator("#needs")).to_contain_text("Friday?")
    expect(page.locator("#note-list")).to_contain_text("Meanwhile")
    assert page.get_by_label("Title").bounding_box() == pytest.approx(place, abs=1)
    page.keyboard.type("> ")
    expect(page.get_by_label("Title")).to_have_value("> Half a thought")
    expect(page.get_by_label("After these todos")).to_have_value("t1")
    assert page.locator("#graph").evaluate("graph => graph.scrollLeft") == 300


def test_a_half_written_answer_stays_with_its_question_and_outlives_it(page, outside):
    for question in ("First?", "Second?"):
        outside.write(gates.open_gate, OWNER, "g1", question)
    second = page.locator(".need", has_text="Second?").get_by_label("Your answer")
    second.fill("Only if")
    outside.write(gates.answer_gate, OWNER, "q1", "Yes")
    expect(page.locator(".need")).to_have_count(1)
    expect(second).to_have_value("Only if")
    expect(second).to_be_focused()
    outside.write(gates.answer_gate, OWNER, "q2", "No")
    expect(page.locator("#draft textarea")).to_have_value("Only if\n")
    page.reload()
    expect(page.locator("#draft textarea")).to_have_value("Only if\n")
    page.get_by_role("button", name="Close").click()
    page.reload()
    expect(page.locator("#draft")).to_be_hidden()


def test_a_page_says_that_it_is_cut_off_and_then_shows_each_missed_event_once(page, cli, service, outside):
    banner = page.get_by_text("The connection is lost")
    visit(page, "/goals/g1/timeline")
    outside.write(notes.add_note, OWNER, "g1", "before")
    expect(page.locator("#timeline p")).to_have_text(["before"])
    expect(banner).to_be_hidden()

    service.command.process.terminate()
    service.command.wait()
    expect(banner).to_be_visible()
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#feedback")).to_contain_text("did not answer")
    for text in ("missed 1", "missed 2"):
        outside.write(notes.add_note, OWNER, "g1", text)
    cli.start("serve", "--port", urlsplit(service.url).port, "--json").first_line()
    expect(banner).to_be_hidden()
    outside.write(notes.add_note, OWNER, "g1", "after")
    expect(page.locator("#timeline p")).to_have_text(["after", "missed 2", "missed 1", "before"])

    cli("token", "rotate")
    expect(page.get_by_text("You are logged out")).to_be_visible()


def test_pressing_again_after_a_lost_answer_adds_nothing_twice(page, service, outside):
    visit(page, "/goals/g1/notes")
    page.route("**/api/steer/g1", lambda route: lose_answer(service, route), times=1)
    page.get_by_label("A correction or a note").fill("Once")
    page.keyboard.press("Enter")
    expect(page.locator("#steer .feedback")).to_contain_text("did not answer")
    page.keyboard.press("Enter")
    expect(page.get_by_label("A correction or a note")).to_be_empty()
    assert [note["text"] for note in service.owner.get("/goals/g1/notes")["items"]] == ["Once"]


def test_many_hidden_tabs_leave_connections_for_the_one_in_front(page, outside):
    def set_hidden(tab, hidden):
        tab.evaluate(
            """hidden => {
                Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    tabs = [page]
    for _ in range(6):
        set_hidden(tabs[-1], True)
        tabs.append(page.context.new_page())
        visit(tabs[-1], "/")
    outside.write(gates.open_gate, OWNER, "g1", "Friday?")
    expect(tabs[-1].locator("#needs")).to_contain_text("Friday?")
    expect(tabs[0]).to_have_title("(1) Home · longwatch")
    set_hidden(tabs[3], False)
    expect(tabs[3].locator("#needs")).to_contain_text("Friday?")
