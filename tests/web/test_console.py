"""The console in Chromium, on `rag-ingest serve` with the real model."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.events import TEAM, doc
from tests.support.files import encrypted_pdf, pdf_bytes

pytestmark = pytest.mark.services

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


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET_CHROMIUM)


@pytest.fixture
def page(browser, served):
    page, faults = browser.new_page(), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda request: request.url.startswith(served.url) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def go(page, name):
    page.locator("aside").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)


def ask(page, query):
    go(page, "Search")
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Enter")


def choose(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "application/pdf", "buffer": content})


def test_a_pdf_is_uploaded_found_and_deleted(page, served):
    name, token = f"{MARKUP}.pdf", served.run("token", "--team", "uploaders")
    page.goto(f"{served.url}/#token={token['token']}")
    go(page, "Documents")
    assert token["token"] not in page.url
    expect(page.locator("aside")).not_to_contain_text("Dead letters")

    choose(page, name, pdf_bytes(["Apples keep best at two degrees.", f"Pears ripen off the tree. {MARKUP}"]))
    row = page.get_by_role("row").filter(has_text=name)
    expect(row.locator("progress")).to_be_visible()
    expect(row.locator(".badge").first).to_have_text("Ready", timeout=INDEXING_MILLISECONDS)

    ask(page, "When does fruit ripen?")
    best = page.get_by_role("article").first
    expect(best.get_by_role("link")).to_have_text(name)
    expect(best.locator("mark")).to_have_text(["ripen"])
    expect(best.locator(".text")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    best.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.locator(".chunks")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".facts .badge").first).to_have_text("Deleted")
    ask(page, "When does fruit ripen?")
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    served.run("token", "--revoke", token["id"])
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_an_admin_sees_every_page_with_markup_as_text(page, served):
    sent = doc(f"a/{MARKUP}?#%41", "🍎🍎 quince jelly", title=MARKUP, tags=[MARKUP], url="javascript:alert(1)")
    headers = {"Authorization": f"Bearer {served.admin}"}
    httpx.post(f"{served.url}/ingest/one", json=sent, headers=headers, trust_env=False, timeout=60).raise_for_status()
    page.goto(f"{served.url}/#/documents?team={TEAM}")
    page.get_by_label("Token").fill(served.admin)
    page.keyboard.press("Enter")

    dropped = page.evaluate_handle(
        """bytes => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([new Uint8Array(bytes)], "locked.pdf"));
            return transfer;
        }""",
        list(encrypted_pdf()),
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": dropped})
    locked = page.get_by_role("row").filter(has_text="locked.pdf")
    expect(locked).to_contain_text("encrypted", timeout=INDEXING_MILLISECONDS)
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("Ready")
    with page.expect_response("**/retry/*") as retried:
        locked.get_by_role("button", name="Retry").click()
    assert retried.value.status == 202

    ask(page, "quince")
    best = page.get_by_role("article").first
    expect(best.locator("mark")).to_have_text(["quince"])
    expect(best.get_by_role("link")).to_have_text([MARKUP])
    best.get_by_role("link").click()
    expect(page.locator(".graph")).to_contain_text("<img src=x")
    expect(page.locator("main img, main b")).to_have_count(0)

    page.set_viewport_size({"width": 375, "height": 800})
    for name, shown in [
        ("Documents", "locked.pdf"),
        ("Activity", "Documents waiting"),
        ("Dead letters", "encrypted"),
        ("Generations", "384 dimensions"),
        ("API", "/rag/search_docs"),
    ]:
        go(page, name)
        expect(page.locator("main")).to_contain_text(shown)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name
