import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.browser import visit


@pytest.fixture
def neighbour(service):
    """Another server of the owner's, whose page links to ours. It keeps the headers that it is sent."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.extend(name.lower() for name in self.headers)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{service.url}/goals">Goals</a>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}/", heard
        server.shutdown()


def test_a_login_reaches_no_other_port_yet_holds_in_new_tabs_and_after_a_restart(browser, service, neighbour):
    address, heard = neighbour
    with browser.new_context(base_url=service.url) as first:
        visit(first.new_page(), service.link)
        tab = first.new_page()
        tab.goto(address)
        assert "host" in heard and not {"cookie", "authorization"} & {*heard}
        with tab.expect_navigation() as followed:
            tab.get_by_role("link").click()
        assert followed.value.status == tab.reload().status == 200  # at once, with no page in between
        kept = first.storage_state()

    with browser.new_context(base_url=service.url, storage_state=kept) as restarted:
        tab = restarted.new_page()
        visit(tab, "/goals?search=x#main")
        assert tab.url == f"{service.url}/goals?search=x#main"

    with browser.new_context(base_url=service.url) as stranger:
        tab = stranger.new_page()
        tab.goto("/goals")
        expect(tab.get_by_text("longwatch token link")).to_be_visible()
