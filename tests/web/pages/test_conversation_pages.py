import re
import threading

from playwright.sync_api import expect

from longwatch.testing.model import Ask, Call, Hold, Say, Shell, Together
from tests.support.browser import lose_answer, visit
from tests.support.repositories import repository


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_be_empty()


def test_an_answer_streams_in_and_a_turn_is_steered_and_stopped(page, model, tmp_path):
    rest, steered = threading.Event(), threading.Event()
    model.script = [
        Say("The first half and **the rest**", chunks=2, pause=rest),
        Hold(steered),
        Say("Turned."),
        Hold(),
    ]
    visit(page, "/conversations")
    page.get_by_label("With the steward").uncheck()
    page.get_by_label("Workspace or folder").fill(str(repository(tmp_path / "project", {})))
    page.get_by_label("Attach").set_input_files({"name": "a b.csv", "mimeType": "text/csv", "buffer": b"1,2"})
    send(page, "Sum it")
    expect(page.locator("#u1 .prose")).to_contain_text("The first half")
    expect(page.locator("#u1")).not_to_contain_text("the rest")
    rest.set()
    expect(page.locator("#u1 strong")).to_have_text("the rest")
    assert "a_b.csv" in model.wait(1).prompt
    with page.expect_download() as download:
        page.get_by_role("link", name="a_b.csv").click()
    assert download.value.path().read_bytes() == b"1,2"

    send(page, "Go on")
    model.wait(2)
    send(page, "Turn left")
    expect(page.locator("#u3")).to_contain_text("Queued")
    page.get_by_role("button", name="Steer with this").click()
    expect(page.locator("#u3")).to_contain_text("Pass")
    steered.set()
    expect(page.locator("#u3")).to_contain_text("Passed to the running turn")
    expect(page.locator("#u2 .typed, #u2 .prose").last).to_have_text("Turned.")  # below what steered it
    expect(page.get_by_role("button", name="Stop")).to_have_count(0)

    send(page, "Think for ever")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#u4 .badge")).to_have_text("Stopped")


def test_files_are_pasted_dropped_and_removed_in_a_folder_without_git(page, model, tmp_path):
    def drop(path):
        """As the browser itself delivers it, and beside the message box."""
        dragged = {"x": 600, "y": 30, "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1}}
        session = page.context.new_cdp_session(page)
        for step in ("dragEnter", "dragOver", "drop"):
            session.send("Input.dispatchDragEvent", {"type": step, **dragged})

    (folder := tmp_path / "plain").mkdir()
    model.script = [Say("Seen.")]
    visit(page, "/conversations")
    for name in ("wrong.txt", "right.txt"):
        (folder / name).write_text(name)
        drop(folder / name)
        expect(page.locator(".chosen")).to_have_text(name)
        if name == "wrong.txt":
            page.get_by_role("button", name="Remove").click()
    page.get_by_label("Message").evaluate(
        """field => {
            const clipboardData = new DataTransfer();
            clipboardData.items.add(new File(["a"], "pasted.txt"));
            field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
        }"""
    )
    page.get_by_label("With the steward").uncheck()
    page.get_by_label("Workspace or folder").fill(str(folder))
    page.get_by_label("May change files").check()
    page.get_by_label("Work on a branch").uncheck()
    send(page, "Look")
    expect(page.locator("#u1 .files a")).to_have_text(["right.txt", "pasted.txt"])


def test_a_command_runs_outside_the_sandbox_only_when_it_is_allowed(page, model, service, tmp_path):
    denied, allowed = tmp_path / "denied", tmp_path / "allowed"
    model.script = [Shell(f"touch {denied} #\u202e", escalate=True), Shell(f"touch {allowed}", escalate=True)]
    service.owner.post("/conversations", dir=str(repository(tmp_path / "project", {})))
    service.owner.post("/conversations/c1/messages", text="Leave a mark")
    expect(page.locator("#needs pre")).to_contain_text(f"touch {denied} #\\u202e")
    page.get_by_role("button", name="Deny").click()
    expect(page.locator("#needs pre")).to_contain_text(str(allowed))
    visit(page, "/conversations/c1")
    page.get_by_role("button", name="Allow once").click()
    expect(page.locator("#u1 .prose")).to_have_text("ok")
    assert allowed.exists() and not denied.exists()
    expect(page.locator("#u1 .claim .badge")).to_have_text(["Denied", "Allowed"])


def test_the_stewards_delegation_returns_to_the_open_page(page, model, service, tmp_path):
    def script(request):
        if request.tool("delegate"):
            delegate = Call("delegate", workspace="shop", objective="Add a file", check="test -f new")
            return Say("On it.") if request.results else delegate
        if "answered: 2" not in request.prompt:
            return Call("ask_owner", question="How many?", options=["3", "5", "10"])
        return [Shell("touch new"), Call("finish", summary="Added it."), Say("Done.")][len(request.results)]

    model.script = script
    service.owner.post("/workspaces", name="shop", dir=str(repository(tmp_path / "shop", {})))
    visit(page, "/conversations")
    send(page, "Have a file added")
    expect(page.locator("#turns .need")).to_contain_text("How many?")
    page.get_by_label("Your answer").fill("2")  # which is no option's number here
    page.keyboard.press("Enter")
    expect(page.locator(".answer.return")).to_contain_text("Added it.")
    expect(page.locator(".answer.return a.id")).to_contain_text(["g1", "t1"])
    expect(page.locator(".answer.return").get_by_role("link", name="Review and apply")).to_be_visible()
    page.locator("#u1").get_by_role("link", name="Goal g1").click()
    expect(page.locator("#delegation")).to_contain_text("It has returned")
    [returned] = (
        each for each in service.owner.get("/conversations/c1/turns")["items"] if each["kind"] == "return"
    )
    visit(page, f"/turns/{returned['id']}")
    expect(page.locator("#answer a.id")).to_contain_text(["g1", "t1"])


def attach(page, name):
    page.get_by_label("Attach").set_input_files(
        {"name": name, "mimeType": "text/plain", "buffer": name.encode()}
    )


def test_nothing_typed_or_attached_is_lost_or_sent_twice(page, model, service, tmp_path):
    service.owner.post("/conversations", dir=str(tmp_path))
    visit(page, "/conversations/c1")
    page.get_by_label("Message").fill("Read these")
    attach(page, ".env.example")
    attach(page, "b.txt")
    drafts = "import(document.scripts[0].src.replace('page.js', 'drafts.js'))"
    assert page.evaluate(f"{drafts}.then(m => m.inFileStore(store => store.count()))") == 2
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("Read these")
    expect(page.locator(".chosen")).to_have_text(".env.example, b.txt")

    page.route("**/messages", lambda route: lose_answer(service, route), times=1)
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#composer .feedback")).to_contain_text("did not answer")
    page.reload()
    page.route("**/messages", lambda route: (attach(page, "later.txt"), route.continue_()), times=1)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_label("Message")).to_be_empty()

    expect(page.locator(".chosen")).to_have_text("later.txt")
    expect(page.locator("#u1 .files a")).to_have_text([".env.example", "b.txt"])
    assert service.owner.get("/conversations/c1/turns")["total"] == 1


def test_the_main_box_answers_a_question_and_a_stop_loses_no_message(page, model, service, tmp_path):
    steered = threading.Event()
    asks = Together([Say("Two would do."), Ask("Colour?", ("red", "blue"))])
    model.script = [asks, Hold(steered), Say("Painted."), Hold(), Say("Again.")]
    service.owner.post("/conversations", dir=str(tmp_path))
    visit(page, "/conversations/c1")
    send(page, "Paint it")
    expect(page.locator("#send")).to_have_text("Answer")
    send(page, "green")
    assert "green" in model.wait(2).results[-1]
    attach(page, "sample.txt")
    page.get_by_label("Message").fill("Like this")
    page.get_by_role("button", name="Steer").click()
    expect(page.locator("#u2")).to_contain_text("Pass")
    steered.set()
    assert "sample.txt" in model.wait(3).prompt
    expect(page.get_by_role("link", name="Steps")).to_be_visible()
    said = page.locator("#u1 :is(.typed, .prose)")
    expect(said).to_contain_text(["Paint it", "Two would do.", "Colour?", "green", "Like this", "Painted."])

    send(page, "Think for ever")
    model.wait(4)
    send(page, "And then this")
    expect(page.locator("#stop-u3")).to_have_attribute("data-confirm", re.compile("withdraws"))
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("#u4")).to_contain_text("Withdrawn")
    page.get_by_role("button", name="Send again").click()
    expect(page.locator("#u5 :is(.typed, .prose)")).to_have_text(["And then this", "Again."])


def test_a_conversation_is_found_renamed_and_deleted(page, model, service, tmp_path):
    model.script = [Say("A 100% tax."), Say("Nothing.")]
    for id in ("c1", "c2"):
        service.owner.post("/conversations", dir=str(tmp_path))
        turn = service.owner.post(f"/conversations/{id}/messages", text="What is new?")
        service.owner.get(f"/turns/{turn['id']}", wait=60)
    visit(page, "/conversations")
    page.get_by_label("Search conversations").fill("100% TAX")
    page.keyboard.press("Enter")
    expect(page.locator("#conversations a")).to_have_count(1)
    page.locator("#conversations a").click()
    page.get_by_text("Rename or delete").click()
    page.get_by_label("Title").fill("Taxes")
    page.get_by_role("button", name="Rename", exact=True).click()
    expect(page.locator("h1")).to_have_text("Taxes")
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.locator("#conversations a")).to_have_text(["What is new?"])
    visit(page, "/spending")
    expect(page.locator("#by-subject")).to_contain_text("c1, deleted")


def test_an_answer_that_is_too_costly_to_lay_out_is_shown_as_plain_text(page, model, service, tmp_path):
    model.script = [Say(("|a" * 250 + "\n" + "|-" * 250 + "\n" + "|\n" * 250 + "\n") * 13)]
    visit(page, "/conversations")
    send(page, "Tables, please")

    expect(page.locator("#u1-state")).to_contain_text("tokens")
    expect(page.locator("#u1 .prose")).to_contain_text("|a|a|a")
    expect(page.locator("#u1 table")).to_have_count(0)
