"""Chromium, and two APIs to open in it: `site` is quick, and `served` is the real command with the real model."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from tests.support.home import Home
from tests.web.client import Api

PHONE = {"width": 375, "height": 800}
MARKUP = '<img src=x onerror="alert(1)"><b>bold'
# A machine's first use of the model exports it.
INDEXING_MILLISECONDS = 400_000
QUIET_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
expect.set_options(timeout=60_000)


class Site(Api):
    """A home's API on a port, with the fake embedder. Nothing is indexed until the test calls `home.settle()`."""

    def __init__(self, home):
        super().__init__(home)
        self.port = 0
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self._server = uvicorn.Server(uvicorn.Config(self.app, lifespan="off", log_config=None, access_log=False))
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def open(self, page, path="search", team=None, *visibilities, **how):
        """Signs in, as an admin unless a team is given, and goes to a path such as `documents?team=a`."""
        _, secret = self.tokens.issue(team, visibilities or ["public"], **how)
        page.goto(f"{self.url}/#token={secret}")
        expect(page.locator("aside")).to_be_visible()
        if page.url != (wanted := f"{self.url}/#/{path}"):
            # The first page stays until the next is drawn, and what a test typed into it would be lost.
            first = page.locator("main").element_handle()
            page.goto(wanted)
            first.wait_for_element_state("hidden")


@pytest.fixture(scope="module")
def site(tmp_path_factory, milvus_uri):
    site = Site(Home(tmp_path_factory.mktemp("site"), milvus_uri))
    yield site
    site.stop()
    site.home.close()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    command = [sys.executable, "-m", "rag_ingest_dagster", "--json"]
    how = {"cwd": folder, "env": os.environ | {"RAG_HOME": str(folder / "home"), "RAG_API_PORT": "0"}}

    def run(*arguments):
        return json.loads(subprocess.run([*command, *arguments], check=True, stdout=subprocess.PIPE, **how).stdout)

    with subprocess.Popen([*command, "serve"], stdout=subprocess.PIPE, **how) as server:
        try:
            url = json.loads(server.stdout.readline())["api"]
            yield SimpleNamespace(url=url, run=run, admin=run("token", "--admin")["token"])
        finally:
            stopped = run("stop")["stopped"]
            server.terminate()
    assert "api" in stopped


# No wider than a module: Playwright holds this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET_CHROMIUM)


@pytest.fixture
def new_page(browser):
    """Makes a page as in a browser of its own. A script error, or a request to a second server, fails the test."""
    contexts, faults = [], []

    def make(**options):
        contexts.append(context := browser.new_context(**options))
        opened = []

        def check(sent):
            address = urlsplit(sent.url.removeprefix("blob:"))
            opened[:] = opened or [address.netloc]
            if address.hostname != "127.0.0.1" or address.netloc not in opened:
                faults.append(sent.url)

        context.set_default_timeout(60_000)
        context.on("weberror", lambda failure: faults.append(failure.error.message))
        context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        context.on("request", check)
        return context.new_page()

    yield make
    for context in contexts:
        context.close()
    assert not faults, faults


@pytest.fixture
def page(new_page):
    return new_page()


def go(page, name):
    page.locator("aside").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def box(page):
    return page.get_by_label("Search or ask")


def ask(page, query):
    box(page).fill(query)
    page.keyboard.press("Enter")


def open_filters(page, advanced=False):
    page.get_by_role("button", name="Filters").click()
    if advanced:
        page.get_by_text("Advanced").click()


def choose(page, files):
    given = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    page.locator("input[type=file]").set_input_files(given)


def found(page):
    return page.get_by_role("article").locator("header a")


def names(page):
    return page.locator("tbody .named a")
