"""The console in Chromium, on `rag-ingest serve` with the real model."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.events import TEAM, channel, doc, message
from tests.support.files import encrypted_pdf, pdf_bytes
from tests.web.browser import INDEXING_MILLISECONDS, MARKUP, ask, choose, go, open_filters
from tests.web.client import eventually

pytestmark = pytest.mark.services


def search(page, query):
    go(page, "Search")
    ask(page, query)


def test_a_pdf_is_uploaded_found_and_deleted(page, served):
    name, token = f"{MARKUP}.pdf", served.run("token", "--team", "uploaders")
    page.goto(f"{served.url}/#token={token['token']}")
    go(page, "Documents")
    assert token["token"] not in page.url
    expect(page.locator("aside")).not_to_contain_text("Dead letters")

    choose(page, {name: pdf_bytes(["Apples keep best at two degrees.", f"Pears ripen off the tree. {MARKUP}"])})
    row = page.get_by_role("row").filter(has_text=name)
    expect(row.locator("progress")).to_be_visible()
    expect(row.locator(".badge").first).to_have_text("Ready", timeout=INDEXING_MILLISECONDS)

    search(page, "When does fruit ripen?")
    best = page.get_by_role("article").first
    expect(best.get_by_role("link")).to_have_text(name)
    expect(best.locator("mark")).to_have_text(["ripen"])
    expect(best.locator(".text:has(mark)")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)

    best.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    expect(page.locator(".chunks")).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("This has been deleted.")).to_be_visible()
    search(page, "When does fruit ripen?")
    expect(page.locator(".empty")).to_contain_text("Nothing matches")

    served.run("token", "--revoke", token["id"])
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_a_message_shows_its_author_and_on_demand_its_conversation(page, served):
    token = served.run("token", "--team", "talkers")["token"]
    texts = [f"Which quince? {MARKUP}", *(f"Remark {number}" for number in range(11))]
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as client:
        for at, text in enumerate(texts):
            fields = {"author_name": MARKUP, "channel_id": "jam", "metadata": {"row": at}}
            sent = message(f"m{at}", text, at=at, team="talkers", **fields)
            client.post(f"{served.url}/ingest/one", json=sent).raise_for_status()
        eventually(lambda: client.get(f"{served.url}/summary").json()["statuses"].get("Indexed") == len(texts), 400)
    page.goto(f"{served.url}/#token={token}")
    search(page, "quince")
    expect(page.get_by_role("article").first.locator(".neighbour").first).to_contain_text("Remark")
    open_filters(page, advanced=True)
    page.get_by_label("Neighbours on each side").fill("0")
    page.keyboard.press("Enter")
    expect(page.locator(".neighbour")).to_have_count(0)
    expect(page.get_by_role("article")).to_have_count(10)
    page.get_by_role("button", name="More matches").click()
    expect(page.get_by_role("article")).to_have_count(len(texts))

    page.get_by_label("Metadata").fill("row=0")
    page.get_by_label("Rerank").check()
    only = page.get_by_role("article")
    # This search waits for the reranker to load.
    expect(only.locator(".score")).to_contain_text(["relevant"], timeout=INDEXING_MILLISECONDS)
    expect(only.locator("header a")).to_have_text("#jam")
    expect(only.locator(".byline")).to_have_text(re.compile(f"{re.escape(MARKUP)}.*2026"))
    only.get_by_role("button", name="Show the conversation").click()
    expect(only.locator(".neighbour .text")).to_have_text(texts[1:4])
    expect(page.locator("main img, main b")).to_have_count(0)


def test_the_graph_is_walked_from_a_match_through_a_name_to_a_page(page, served):
    token = served.run("token", "--team", "walkers")["token"]
    events = [
        doc("kestrel", "It prints labels, and is kept by Priya Raman.", title="Kestrel", team="walkers"),
        doc("priya", "Extension 4471.", title="Priya Raman", team="walkers"),
        doc("odd", "See [the page](kestrel).", title=MARKUP, team="walkers"),
    ]
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60) as client:
        for sent in events:
            client.post(f"{served.url}/ingest/one", json=sent).raise_for_status()
        eventually(lambda: client.get(f"{served.url}/summary").json()["statuses"].get("Indexed") == len(events), 400)
    page.goto(f"{served.url}/#token={token}")
    open_filters(page, advanced=True)
    page.get_by_label("Match by").select_option("keyword")
    ask(page, "prints labels")
    path = page.locator(".path").first
    expect(path).to_have_text("From kestrel by the name Priya Raman")
    path.get_by_role("link", name="Priya Raman").click()
    expect(page.locator("main")).to_contain_text("In 2 documents")
    page.locator(".writings").get_by_role("link", name="Kestrel").click()
    page.get_by_text("Advanced").click()
    page.locator(".graph a.linked_from text.name").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.locator(".graph a.about text.name").first.click()
    expect(page.get_by_role("heading", name="About it")).to_be_visible()
    expect(page.locator("main img, main b")).to_have_count(0)
    go(page, "Names")
    page.get_by_role("searchbox").fill("RAMAN")
    page.keyboard.press("Enter")
    expect(page.locator(".chips a")).to_have_text(["Priya Raman2"])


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
    expect(locked).to_contain_text("needs a password", timeout=INDEXING_MILLISECONDS)
    expect(page.get_by_role("row").filter(has_text=MARKUP)).to_contain_text("Ready")

    search(page, "quince")
    best = page.get_by_role("article").first
    expect(best.locator("mark")).to_have_text(["quince"])
    expect(best.get_by_role("link")).to_have_text([MARKUP])
    best.get_by_role("link").click()
    expect(page.locator(".graph")).to_contain_text("<img src=x")
    expect(page.locator("main img, main b")).to_have_count(0)

    page.set_viewport_size({"width": 375, "height": 800})
    for name, shown in [
        ("Documents", "locked.pdf"),
        ("Names", "img src"),
        ("Activity", "Waiting to be indexed"),
        ("Activity", "and 95% within"),
        ("Dead letters", "encrypted"),
        ("Generations", "384 dimensions"),
        ("Tokens", "Reads and writes"),
        ("Access log", "token.issued"),
        ("API", "/rag/search_docs"),
    ]:
        go(page, name)
        expect(page.locator("main")).to_contain_text(shown)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name


def test_an_admin_issues_a_token_for_one_user_and_revokes_it(page, new_page, served):
    team, user = {"team": "board"}, f"ada{MARKUP}"
    with httpx.Client(headers={"Authorization": f"Bearer {served.admin}"}, trust_env=False, timeout=60) as client:
        for sent in (
            channel("created", "c", name="sales", private=True, **team),
            channel("member.added", "c", user_id=user, **team),
            message("m", "We are selling the north field.", channel_id="c", **team),
        ):
            client.post(f"{served.url}/ingest/one", json=sent).raise_for_status()
        eventually(lambda: client.get(f"{served.url}/summary?team_id=board").json()["statuses"]["Indexed"], 400)
    page.goto(f"{served.url}/#token={served.admin}")
    page.locator("aside").get_by_label("Team").select_option("board")
    expect(page.locator("main")).to_contain_text("What board has written")
    search(page, "north field")
    expect(page.locator(".empty")).to_contain_text("Nothing matches")
    open_filters(page, advanced=True)
    page.get_by_label("As the user").fill(user)
    page.keyboard.press("Enter")
    expect(page.get_by_role("article")).to_contain_text("#sales")

    go(page, "Tokens")
    page.get_by_label("Only as the user").fill(user)
    page.get_by_label("Expires after days").fill("7")
    page.get_by_role("button", name="Issue").click()
    secret = page.get_by_label("The new token").input_value()
    theirs = new_page()
    theirs.goto(f"{served.url}/#token={secret}")
    go(theirs, "Documents")
    expect(theirs.get_by_role("row").filter(has_text="private channel")).to_be_visible()
    expect(theirs.get_by_role("button", name="Delete")).to_have_count(0)

    row = page.get_by_role("row").filter(has_text=f"Reads as {user}")
    row.get_by_role("button", name="Revoke").click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(row).to_contain_text("Revoked")
    expect(page.locator("main img, main b")).to_have_count(0)
    expect(theirs.get_by_role("alert")).to_contain_text("revoked")
    go(page, "Access log")
    expect(page.get_by_role("row").nth(1)).to_contain_text(re.compile(f"token.revoked.*{secret.split('_')[1]}"))
