"""What every page of the console shares: sign-in, width, an absent API. In Chromium, each with a team of its own."""

import pytest
from playwright.sync_api import expect

from tests.support.events import doc
from tests.web.browser import PHONE, ask, box, fits, found, go, names, open_filters

pytestmark = pytest.mark.services


def colour(element):
    return element.evaluate("node => getComputedStyle(node).color")


def test_a_new_tab_is_signed_in_and_signing_out_ends_every_tab(page, site):
    site.home.ingest(doc("plums", "Plums are picked in August.", team="tabs"))
    addresses = []
    page.context.on("request", lambda request: addresses.append(request.url))
    site.open(page, "search?q=plums", "tabs")
    with page.context.expect_page() as opened:
        found(page).click(modifiers=["ControlOrMeta"])
    tab = opened.value
    expect(tab.locator(".cited")).to_contain_text("picked in August")
    assert not any(
        "rag_" in each for each in (*addresses, tab.url, page.url, tab.evaluate("JSON.stringify(localStorage)"))
    )
    tab.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_phone_fits_and_snippets_have_no_markdown_signs(new_page, site):
    long, page = "довгеслово" * 12, new_page(viewport=PHONE)
    text = f"# Pears #\n\n## On **cold** days\n\nKeep C# and #42 as [written](a.md). {long}\n\n```\n# a comment\n```"
    site.home.ingest(doc(long, text, title=long, tags=[long], visibility=long[:60], team=long))
    site.open(page, f"search?q=pears&tags={long}", long, long[:60])
    snippet = page.get_by_role("article").locator(".text")
    expect(snippet).to_have_text(f"Pears On cold days Keep C# and #42 as written. {long} # a comment")
    expect(snippet.locator("mark")).to_have_text(["Pears"])
    open_filters(page)
    expect(page.get_by_role("group", name="Type")).to_be_visible()
    assert fits(page)
    found(page).click()
    expect(page.locator(".cited")).to_be_visible()
    assert fits(page)
    go(page, "Documents")
    expect(names(page)).to_have_text([long])
    assert fits(page)


def test_a_stopped_api_is_a_notice_that_ends_by_itself(page, site):
    site.home.ingest(doc("plums", "Plums are picked in August.", team="away"))
    site.open(page, "documents", "away")
    ready, notice = page.get_by_role("row").locator(".badge.good"), page.get_by_text("The API is away")
    grey = colour(page.get_by_role("row").get_by_text("public"))
    assert colour(ready) != grey
    with site.away():
        expect(notice).to_be_visible()
        assert colour(ready) == grey
        go(page, "Search")
        ask(page, "plums")
    expect(page.get_by_role("article")).to_contain_text("picked in August")
    expect(notice).to_have_count(0)


@pytest.mark.parametrize(
    "answer",
    [lambda route: route.fulfill(status=502, body="<h1>Bad Gateway"), lambda route: None],
    ids=["proxy", "silence"],
)
def test_an_api_behind_a_proxy_or_one_that_hangs_is_away_too(page, site, answer):
    page.clock.install()
    site.open(page, "search", "silent")
    expect(box(page)).to_be_visible()
    page.route("**/console/icon.svg", lambda route: route.abort())
    page.route("**/rag/search_docs", answer)
    with page.expect_request("**/rag/search_docs"):
        ask(page, "plums")
    page.clock.fast_forward(6000)
    expect(page.get_by_text("The API is away")).to_be_visible()
    page.unroute("**/console/icon.svg")
    page.unroute("**/rag/search_docs")
    expect(page.get_by_text("The API is away")).to_have_count(0)


def test_a_request_that_is_told_to_wait_its_turn_is_sent_again(page, site):
    site.home.ingest(doc("d", "plums", team="busy"))
    site.open(page, "search", "busy")
    refusal = {"status": 429, "headers": {"Retry-After": "1"}, "json": {"detail": "too many searches", "field": None}}
    page.route("**/rag/search_docs", lambda route: route.fulfill(**refusal), times=1)
    ask(page, "plums")
    expect(found(page)).to_have_count(1, timeout=60_000)
