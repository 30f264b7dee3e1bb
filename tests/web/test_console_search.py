"""Searching in the console, and following what it finds, in Chromium. Each test has a team of its own."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from rag_ingest_dagster.searching.requests import OPTIONS, Filters
from tests.support import mappings
from tests.support.events import channel, doc, event, message, paragraphs
from tests.web.browser import MARKUP, ask, box, found, open_filters
from tests.web.client import upload

pytestmark = pytest.mark.services


def pick(page, group, name):
    page.get_by_role("group", name=group, exact=True).get_by_role("checkbox", name=name).click()


def test_each_search_is_a_step_of_history_and_more_come_on_demand(page, site):
    pears = (doc(f"pear{number}", f"pear {number}", team="steps") for number in range(12))
    site.home.ingest(*pears, doc("quince", "quince", team="steps"))
    site.open(page, "search?mode=keyword", "steps")
    ask(page, "pear")
    expect(found(page)).to_have_count(10)
    page.get_by_role("button", name="More matches").click()
    expect(found(page)).to_have_count(12)
    assert len(set(found(page).all_inner_texts())) == 12
    expect(page.get_by_role("button", name="More matches")).to_have_count(0)
    ask(page, "quince")
    expect(found(page)).to_have_text(["quince"])
    page.go_back()
    expect(box(page)).to_have_value("pear")
    expect(found(page)).to_have_count(12)
    page.go_forward()
    expect(found(page)).to_have_text(["quince"])


def test_types_and_tags_are_chosen_from_what_the_team_has(page, site):
    team = {"team": "choosers"}
    mappings.apply(site.home, "work")
    upload(site.client("choosers"), "file.txt", "pear", tags=["Врожай, 2026"])
    site.home.ingest(
        doc("wiki", "pear", doc_type="wiki", tags=[f"a{number}" for number in range(12)], **team),
        doc("hidden", "pear", doc_type="wiki", tags=["payroll"], visibility="staff", **team),
        message("message", "pear", **team),
        event("task.created", task_id="7", title="Prune", description="pear", **team),
    )
    site.open(page, "search?q=pear&mode=keyword", "choosers")
    open_filters(page)
    expect(page.get_by_role("group", name="Type").locator(".pick span")).to_have_text(
        ["File", "Message", "Task", "Wiki"]
    )
    pick(page, "Type", "File")
    expect(found(page)).to_have_text(["file.txt"])
    pick(page, "Type", "Task")
    expect(found(page)).to_have_count(2)
    pick(page, "Type", "File")
    expect(found(page)).to_have_text(["Prune"])
    pick(page, "Type", "Task")
    expect(found(page)).to_have_count(4)
    narrow = page.get_by_label("Find: Tags")
    narrow.fill("payroll")
    expect(page.get_by_role("group", name="Tags", exact=True).locator(".pick")).to_contain_text("as typed")
    narrow.fill("#ВРОЖ")
    pick(page, "Tags", "Врожай, 2026")
    expect(found(page)).to_have_text(["file.txt"])


def test_every_option_and_filter_reaches_the_api(page, site):
    team = {"team": "options"}
    fields = {"channel_id": "c", "project_id": "p", "thread_id": "t", "user_id": "ada", **team}
    upload(site.client("options"), "file.txt", "pear", tags=["x", "y"], collection="books")
    site.home.ingest(
        message("m,1", "pear", metadata={"row": 4, "say": "a, b"}, **fields), message("m2", "pear", **team)
    )
    site.open(page, "search?team=options&mode=keyword")
    open_filters(page, advanced=True)
    typed = {
        "Project": "p, q",
        "Thread": "t ",
        "Document's id": "m,1",
        "Metadata": "row=4, say=a, b",
    }
    typed |= {"From": "2026-03-01", "To": "2026-03-03", "As the user": "ada", "Neighbours on each side": "1"}
    for label, value in (typed | {"Favour newer: half-life in days": "30", "Matches at a time": "5"}).items():
        page.get_by_label(label, exact=True).fill(value)
    for group, name in [("Type", "Message"), ("Kind", "Message"), ("Channel", "c"), ("Author", "ada")]:
        pick(page, group, name)
    page.get_by_label("Leave out system").check()
    ask(page, "pear")
    expect(found(page)).to_have_text(["#c"])

    box(page).fill("")
    for label, value in {"Owner type": "post", "Owner": "7", "Least relevance": "0.5"}.items():
        page.get_by_label(label, exact=True).fill(value)
    for group, name in [("Tags", "x"), ("All of these tags", "y"), ("Collection", "books")]:
        pick(page, group, name)
    for label in ("Rerank", "Follow the graph"):
        page.get_by_label(label).check()
    # Not answered, since that would load the reranker.
    page.route("**/rag/search_docs", lambda route: route.fulfill(status=422, json={"detail": "seen"}))
    with page.expect_request("**/rag/search_docs") as sent:
        ask(page, "pear")
    asked = sent.value.post_data_json
    assert {name for name, value in asked["filters"].items() if value} == set(Filters.model_fields)
    assert {name for name in OPTIONS if asked.get(name)} == set(OPTIONS) - {"offset", "group", "explain"}


def test_a_shared_address_gives_the_same_results(new_page, site):
    # 09:00 UTC on 2 March, and 23:00, which in Kyiv is the next day.
    site.home.ingest(
        doc("morning", "pear", team="zones"),
        doc("night", "pear", at=14 * 3600, team="zones"),
        doc("theirs", "pear", team="aaa"),
    )
    kyiv, lima, stranger = (new_page(timezone_id=zone) for zone in ("Europe/Kyiv", "America/Lima", "UTC"))
    site.open(kyiv, "search", "zones")
    open_filters(kyiv)
    kyiv.get_by_label("From", exact=True).fill("2026-03-03")
    with kyiv.expect_request("**/rag/search_docs") as sent:
        ask(kyiv, "pear")
    assert (sent.value.post_data_json["group"], sent.value.post_data_json["asked_at"][-6:-4]) == (True, "+0")
    expect(found(kyiv)).to_have_text(["night"])

    lima.goto(kyiv.url)
    lima.get_by_label("Token").fill(site.tokens.issue(None)[1])
    lima.keyboard.press("Enter")
    expect(found(lima)).to_have_text(["night"])
    # Enter signs in, and does not press the form's first button, which turns the page dark.
    expect(lima.locator("html")).to_have_attribute("data-theme", "")
    expect(lima.get_by_label("From (UTC+02:00)")).to_have_value("2026-03-03")
    ask(lima, "pear tree")
    assert parse_qs(lima.url.partition("?")[2])["since"] == ["2026-03-03T00:00:00+02:00"]

    site.open(stranger, kyiv.url.partition("#/")[2], "aaa")
    expect(stranger.get_by_role("alert")).to_contain_text("This address is for the team “zones”")
    expect(found(stranger)).to_have_count(0)


def test_a_citation_leads_to_its_passage_and_the_original(page, site):
    name, text = (
        f"Звіт {MARKUP}.md",
        f"{paragraphs(40)}\n\n## Frost\n\n🍎 Medlars ripen late.\n\n## Rest\n\n{paragraphs(3, 'fig')}",
    )
    upload(site.client("cite"), "report.md", text, id=name)
    site.home.settle()
    site.open(page, "search?q=medlar&mode=keyword", "cite")
    found(page).click()
    expect(page.locator(".cited mark")).to_have_text(["Medlars"])
    expect(page.locator(".cited mark")).to_be_in_viewport()
    page.get_by_role("button", name="Show earlier").click()
    page.get_by_role("button", name="Show earlier (1").click()
    expect(page.locator(".chunks li").first).to_contain_text("pear0w0")
    with page.expect_download() as saved:
        page.get_by_role("button", name="Download the original").click()
    assert saved.value.path().read_text() == text
    assert re.fullmatch(r"Звіт .*bold\.md", saved.value.suggested_filename)


def test_a_name_lists_its_messages_by_their_words(page, site):
    said = message("m1", f"Ask Priya Raman about it. {MARKUP}", channel_id="c", team="named")
    site.home.ingest(channel("created", "c", name="press", team="named"), said)
    site.open(page, "name?name=Priya Raman", "named")
    expect(page.locator(".writings .named")).to_have_text(f"Ask Priya Raman about it. {MARKUP}Message in #press")
