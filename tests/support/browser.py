"""The system's Chromium, logged in to a running `serve`."""

import re
import shutil
from contextlib import contextmanager

import pytest

from tests.support.scratch import scratch_folder

PATIENCE_MS = 30_000
_LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
_WHOLE = ("chromium", "chromium-browser", "google-chrome")
_SHELL = "chromium-headless-shell"  # the same engine, which builds no window and toolbar for each test


@contextmanager
def chromium(programs=_WHOLE):
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, programs)), None)
    assert program, "the pages are tested in Chromium; install it, or put it on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with scratch_folder() as home, sync_playwright() as playwright:
        env = {"HOME": str(home), "PATH": "/usr/bin:/bin"}
        with playwright.chromium.launch(executable_path=program, args=[_LOOPBACK_ONLY], env=env) as browser:
            yield browser


def visit(page, path):
    """Go there, and wait until the page follows the events."""
    page.goto(path)
    page.wait_for_selector("body[data-connection=live]")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def tab(page, name):
    page.locator("#tabs").get_by_role("link", name=name).click()
    page.wait_for_selector(f"body[data-connection=live] #tabs [aria-current]:text('{name}')")


def lose_answer(service, route):
    """Playwright's own client sends the request, and it lacks the browser's login."""
    route.fetch(headers=route.request.headers | {"authorization": f"Bearer {service.owner.token}"})
    route.abort()


def _is_for(service, url):
    return re.sub(r"//[^/]*@", "//", url, count=1).startswith(service.url)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, its thread can't run the event loop of an async test."""
    with chromium((_SHELL, *_WHOLE)) as running:
        yield running


@pytest.fixture
def page(browser, model, service):
    """A script error, a breach of the content policy or a request to another site fails the test."""
    faults = []
    with browser.new_context(base_url=service.url, locale="en-US", reduced_motion="reduce") as context:
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on(
            "console", lambda said: "Content Security Policy" in said.text and faults.append(said.text)
        )
        context.on("request", lambda sent: _is_for(service, sent.url) or faults.append(sent.url))
        opened = context.new_page()
        opened.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else faults.append(dialog)
        )
        visit(opened, service.link)
        yield opened
    assert not faults
