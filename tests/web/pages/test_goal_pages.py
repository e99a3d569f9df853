"""A goal's life, as its owner lives it in a browser."""

import threading

import pytest
from playwright.sync_api import expect

from longwatch.testing.hosts import CODEX_MODEL
from longwatch.testing.model import Call, Cut, Hold, Shell, Tokens
from tests.support.browser import press, tab, visit
from tests.support.repositories import read, repository


@pytest.fixture
def project(tmp_path):
    return repository(tmp_path / "project", {"answer.txt": "41\n"})


def test_a_goal_added_on_the_page_asks_is_answered_and_ends_with_evidence(page, model, project):
    model.script = [
        Call("ask_owner", question="Which number?", options=["42", "43"]),
        Call("finish", summary="Nothing to do."),
        Shell("echo 42 > answer.txt", Tokens(9000, 0, 1000)),
        Call("finish", summary="Wrote **42**."),
        Call("verdict", accept=True, reasons="The check names that file, and it was to change."),
    ]
    page.get_by_role("link", name="Add your first goal").click()
    page.get_by_label("Objective").fill("Correct the answer")
    page.get_by_label("Workspace or folder").fill(f"{project}-misspelt")
    page.get_by_label("Checks One command").fill("cat answer.txt; grep -q 42 answer.txt\n\n")
    press(page, "Add the goal")
    expect(page.locator("#new-goal .feedback")).to_contain_text("there is no folder")
    page.get_by_label("Workspace or folder").fill(str(project))
    press(page, "Add the goal")
    page.wait_for_url("**/goals/g1")

    visit(page, "/")
    expect(page.locator("#needs")).to_contain_text("Which number?")
    expect(page).to_have_title("(1) Home · longwatch")
    press(page, "42")
    expect(page.locator("#done")).to_contain_text("Verified")
    expect(page.locator("h1")).to_have_text("Nothing needs you")
    expect(page.locator("#figures")).to_contain_text("Tokens today10.5k")

    page.locator("#done").get_by_role("link", name="Correct the answer").click()
    expect(page.locator("#report-work")).to_contain_text("refused once Wrote **42**.")
    tab(page, "Checks")
    expect(page.locator("#evidence pre")).to_have_text(["42", "42", "42", "41", "41"])
    tab(page, "Changes")
    expect(page.locator(".patch .removed td:last-child")).to_have_text("41")
    expect(page.locator(".patch .added td:last-child")).to_have_text("42")
    tab(page, "Timeline")
    expect(page.locator("#timeline b")).to_contain_text(
        ["Goal done", "Check failed", "You answered", "Question"]
    )
    tab(page, "Spending")
    expect(page.locator(".chart title")).to_contain_text(["120", "10,240"])

    assert read(project) == {"answer.txt": "41\n"}
    press(page, "Apply to my folder")
    expect(page.locator("#feedback")).to_contain_text("Your checkout now has all of this work")
    assert read(project) == {"answer.txt": "42\n"}
    visit(page, "/spending")
    expect(page.locator("#by-subject tbody tr")).to_contain_text(["Correct the answer10,480"])
    expect(page.locator("#by-model tbody tr")).to_contain_text([f"{CODEX_MODEL}10,480"])


def test_a_running_goal_is_steered_stopped_and_given_more_budget(page, model, service, project):
    gone_on = threading.Event()
    model.script = [Hold(gone_on, then=Shell("true")), Hold(), Hold()]
    service.owner.post("/goals", objective="Think", dir=str(project), checks=["false"], max_turns=1)
    visit(page, "/goals/g1")
    model.wait(1)
    page.get_by_label("A correction or a note").fill("Use the second approach")
    page.keyboard.press("Enter")
    expect(page.locator("#note-list")).to_contain_text("Use the second approach")

    visit(page, "/")
    press(page.locator("#running"), "Stop")
    expect(page.locator("#feedback")).to_contain_text("paused until you resume it")
    assert service.owner.get("/goals/g1")["state"] == "paused"
    service.owner.post("/goals/g1/resume")
    expect(page.locator("#needs")).to_contain_text("1 of 1 turns")
    expect(page.locator("#running")).to_contain_text("No agent is at work")
    press(page, "Double the budget")
    assert "Use the second approach" in model.wait(2).prompt

    visit(page, "/goals/g1")
    expect(page.locator("#spent")).to_contain_text("2 / 2")
    press(page, "Pause")
    expect(page.locator("#head .badge")).to_have_text("Paused")
    expect(page.locator("#running")).to_have_count(0)
    press(page.locator("#head"), "Resume")
    expect(page.locator("#head .badge")).to_have_text("Needs you")  # for more turns


def test_the_plan_and_the_goal_are_edited_without_undoing_other_changes(page, service, project):
    api = service.owner
    api.post("/goals", objective="Ship", dir=str(project), manual=True)
    visit(page, "/goals/g1")
    page.get_by_role("link", name="Add a todo").click()
    for title, after in [("Build", ""), ("Test", "t1")]:
        page.get_by_label("Title").fill(title)
        page.get_by_label("After these todos").fill(after)
        press(page, "Add the todo")
        expect(page.locator("#board")).to_contain_text(title)
        expect(page.get_by_label("Title")).to_be_empty()
    expect(page.locator("#graph .node small")).to_have_text(["t1 · Ready", "t2 · Waits for a todo"])

    claim = api.post("/goals/g1/claim")
    expect(page.locator("#column-claimed")).to_contain_text("Build")
    api.post("/todos/t1/done", lease=claim["lease"])
    expect(page.locator("#graph .node small")).to_have_text(["t1 · Done", "t2 · Ready"])

    page.locator("#graph").get_by_role("link", name="Test").click()
    page.get_by_text("Edit this todo").click()
    page.get_by_label("Title").fill("Test it")
    press(page, "Save")
    expect(page.locator("#todo")).to_contain_text("Test it")
    press(page, "Drop")
    expect(page.locator("#todo .badge")).to_have_text("Dropped")

    visit(page, "/goals/g1/edit")
    page.get_by_label("Hours of agent time").fill("1.5")
    api.patch("/goals/g1", objective="Ship on Friday")
    press(page, "Save")
    page.wait_for_url("**/goals/g1")
    goal = api.get("/goals/g1")
    assert (goal["objective"], goal["budget"]["seconds"]) == ("Ship on Friday", 5400)
    tab(page, "Edit")
    press(page, "Cancel the goal")
    expect(page.locator("#head .badge")).to_have_text("Cancelled")


def test_tokens_that_are_an_estimate_are_marked_wherever_spending_is_shown(page, model, service, project):
    model.script = [Shell("true", Tokens(500, 0, 100)), Cut()]
    service.owner.post("/goals", objective="Say 42", dir=str(project), max_tokens=1000)

    for path in ("/goals/g1/spending", "/goals/g1", "/spending", "/turns/u2"):
        visit(page, path)
        expect(page.locator("main")).to_contain_text("(600 estimated)")


def test_a_todos_question_is_answered_on_its_page_and_an_undo_can_be_taken_back(
    page, model, service, project
):
    work = [
        Shell("echo 42 > answer.txt"),
        Call("ask_owner", question="Is that it?", options=["Yes"]),
    ]
    model.script = lambda request: work[len(request.results)]
    service.owner.post("/goals", objective="Say 42", dir=str(project), worktree=False)
    expect(page.locator("#needs")).to_contain_text("Is that it?")
    service.owner.post("/goals/g1/pause")
    visit(page, "/todos/t1")
    press(page, "Yes")
    expect(page.locator("#needs")).to_have_count(0)

    tab(page, "Changes")
    press(page, "Undo these changes")
    expect(page.locator("main")).to_contain_text("The changes are undone.")
    assert (project / "answer.txt").read_text() == "41\n"
    press(page, "Bring them back")
    expect(page.locator(".patch .added")).to_contain_text("42")
    assert (project / "answer.txt").read_text() == "42\n"
    tab(page, "Timeline")
    expect(page.locator("#timeline b")).to_contain_text(["Changes brought back", "Changes undone"])
