import threading

from playwright.sync_api import expect

from longwatch.testing.model import Call, Hold, Say, Shell
from tests.support.browser import visit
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
    expect(page.locator("#u2")).to_contain_text("Turned.")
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


def test_the_stewards_delegation_returns_to_the_open_page(page, model, service, tmp_path):
    def script(request):
        if request.tool("delegate"):
            delegate = Call("delegate", workspace="shop", objective="Add a file", check="test -f new")
            return Say("On it.") if request.results else delegate
        return [Shell("touch new"), Call("finish", summary="Added it."), Say("Done.")][len(request.results)]

    model.script = script
    service.owner.post("/workspaces", name="shop", dir=str(repository(tmp_path / "shop", {})))
    visit(page, "/conversations")
    send(page, "Have a file added")
    expect(page.locator(".answer.return")).to_contain_text("Added it.")
    visit(page, "/goals/g1")
    expect(page.locator("#delegation")).to_contain_text("It has returned")
