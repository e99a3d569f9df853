"""Plans, measures, access requests and hidden checks, set up and followed in a browser."""

import pytest
from playwright.sync_api import expect

from longwatch.testing.model import Call, Fail, Say, Shell
from tests.runner.goal.test_measures import trying
from tests.support.browser import press, tab, visit
from tests.support.goals import CHECK, fixing, prompts, reviewed, steps
from tests.support.repositories import repository


def start_form(page, folder, check):
    visit(page, "/goals/new")
    page.get_by_label("Objective").fill("Make it better")
    page.get_by_label("Workspace or folder").fill(str(folder))
    page.locator("[name=checks]").fill(check)


def test_a_plan_is_edited_and_approved_before_any_work(page, model, shop):
    plan = Call("plan", todos=[{"title": "Fix the app", "details": "Write the word."}])
    model.script = steps(plan, Call("finish", summary="One **step**."))
    start_form(page, shop, CHECK)
    page.get_by_label("Show me a plan to approve first").check()
    page.get_by_text("Budget, agent and access").click()
    page.get_by_label("Hidden from the agent: commands").fill("echo CANARY")
    page.get_by_label("Dollars").fill("2.5")
    press(page, "Add the goal")

    expect(page.locator("#needs")).to_contain_text("Write the word.")
    expect(page.locator("#cost")).to_contain_text("/ $2.50")
    page.locator("#board").get_by_role("link", name="Fix the app").click()
    page.get_by_text("Edit this todo").click()
    page.get_by_label("Details").fill("Write it well.")
    press(page, "Save")
    expect(page.locator("#details")).to_have_text("Write it well.")
    model.script = reviewed(fixing())
    tab(page, "Overview")
    press(page, "approve")

    expect(page.locator("#head .badge")).to_have_text("Verified")
    assert any("Write it well." in request.prompt for request in prompts(model))
    tab(page, "Checks")
    expect(page.locator("#hidden pre")).to_have_text("CANARY")


def test_a_measure_draws_its_curve_and_each_try_leads_to_its_change(page, model, tmp_path):
    model.script = reviewed(trying("echo 80 > size", "echo 90 > size", "rm size", "echo 40 > size"))
    start_form(page, repository(tmp_path / "shop", {"size": "100\n"}), "test -e size")
    page.get_by_text("A number to make better").click()
    page.get_by_label("Minimize what this prints").fill("echo $(cat size) KB")
    page.get_by_label("Target").fill("50")
    press(page, "Add the goal")

    expect(page.locator("#head .badge")).to_have_text("Verified")
    expect(page.locator("#curve h2")).to_contain_text("100 KB → 40 KB")
    expect(page.locator("#curve a")).to_have_class(["kept", "dropped", "lost", "kept"])
    tab(page, "Tries")
    page.locator("#try-2").get_by_role("link", name="Changes").click()
    expect(page.locator(".patch .added td:last-child")).to_have_text("90")


def test_emptying_the_targets_field_removes_the_target(page, service, shop):
    service.owner.post("/goals", objective="Shrink", dir=str(shop), minimize="echo 9", target=0, paused=True)
    visit(page, "/goals/g1/edit")
    page.get_by_label("Target").fill("")
    press(page, "Save")
    page.wait_for_url("**/goals/g1")

    assert service.owner.get("/goals/g1")["measure"]["target"] is None


def test_a_stalled_goal_says_so_and_shows_its_question_as_prose(page, model, service, shop):
    model.script = steps(Call("ask_owner", question="Is `app.txt` **the** file?"))
    service.owner.post("/goals", objective="Fix the app", dir=str(shop), checks=[CHECK])
    visit(page, "/goals/g1")
    expect(page.locator("#needs strong")).to_have_text("the")
    expect(page.locator("#head .badge")).to_have_text("Needs you")

    model.script = lambda _: Say("I can't.")
    page.get_by_label("Your answer").fill("Yes")
    press(page, "Answer")
    expect(page.locator("#head .badge")).to_have_text("Stalled")


def test_an_output_is_listed_with_the_change(page, model, service, tmp_path):
    model.script = reviewed(steps(Shell("mkdir out; echo 5 > out/sum"), Call("finish", summary="Summed.")))
    folder = str(repository(tmp_path / "shop", {".gitignore": "out\n"}))
    service.owner.post("/goals", objective="Sum", dir=folder, checks=["test -s out/sum"], outputs=["out/*"])
    visit(page, "/goals/g1/diff")

    expect(page.locator("#head .badge")).to_have_text("Verified")
    expect(page.locator("main")).to_contain_text("out/sum")


@pytest.fixture
def spare(home):
    home.config.write_text('[agents.spare]\nhost = "codex"\nmodel = "scripted-other"\n')


def test_access_is_granted_with_a_press_and_a_fallback_shows_where_it_took_over(
    spare, page, model, service, shop
):
    asking = steps(Call("ask_owner", question="For the prices", domains=["prices.test"]))

    def script(request):
        if "(allowed)" not in request.prompt:
            return asking(request)
        return fixing()(request) if request.model == "scripted-other" else Fail(500)

    model.script = reviewed(script)
    service.owner.post("/goals", objective="Fix the app", dir=str(shop), checks=[CHECK], fallback=["spare"])
    visit(page, "/goals/g1")
    expect(page.locator("#needs")).to_contain_text("prices.test")
    press(page.locator("#needs"), "Yes")

    expect(page.locator("#head .badge")).to_have_text("Verified")
    tab(page, "Timeline")
    expect(page.locator("#timeline")).to_contain_text("spare took t1 from codex")
    visit(page, "/goals/g1/edit")
    expect(page.locator("main code", has_text="prices.test")).to_be_visible()
