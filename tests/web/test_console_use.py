"""The console as a newcomer uses it, in Chromium. Each test has a team of its own on one API."""

import re
from urllib.parse import parse_qs

import pytest
from playwright.sync_api import expect

from rag_ingest_dagster.retrieval.requests import OPTIONS, Filters
from tests.support import mappings
from tests.support.events import channel, doc, event, message, paragraphs
from tests.support.files import encrypted_pdf, pdf_bytes
from tests.web.browser import MARKUP, PHONE, fits, go
from tests.web.client import upload

pytestmark = pytest.mark.services


def colour(element):
    return element.evaluate("node => getComputedStyle(node).color")


def ask(page, query):
    page.get_by_label("Query").fill(query)
    page.keyboard.press("Enter")


def found(page):
    return page.get_by_role("article").locator("header a")


def names(page):
    return page.locator("tbody .named a")


def row(page, name):
    return page.get_by_role("row").filter(has_text=name)


def pick(page, group, name):
    page.get_by_role("group", name=group, exact=True).get_by_role("checkbox", name=name).click()


def choose(page, files):
    given = [{"name": name, "mimeType": "application/octet-stream", "buffer": data} for name, data in files.items()]
    page.locator("input[type=file]").set_input_files(given)


def index(page, site, uploads=1):
    expect(page.get_by_text("Being indexed")).to_have_count(uploads)
    site.home.settle()
    expect(page.get_by_text("Being indexed")).to_have_count(0)


def labels(site, team):
    return {
        each.source_id: (each.text, each.title, each.tags, each.collection, each.visibility)
        for each in site.home.chunks(team)
    }


def test_one_of_300_documents_is_found_by_name_and_they_sort(page, site):
    titles = [f"Note {number:03}" for number in range(298)]
    titles[100:100] = ["Звіт про ЯБЛУКА", "annual report"]
    site.home.ingest(*(doc(f"d{at}", "text", title=title, team="many") for at, title in enumerate(titles)))
    site.open(page, "documents", "many")
    expect(names(page).first).to_have_text("Note 297")
    page.get_by_label("Find by name").fill("яблука ")
    expect(names(page)).to_have_text(["Звіт про ЯБЛУКА"])
    expect(page.locator(".tabs [aria-current] small")).to_have_text("1")
    page.reload()
    expect(names(page)).to_have_text(["Звіт про ЯБЛУКА"])
    page.go_back()
    expect(names(page)).to_have_count(50)
    page.get_by_label("Sort").select_option("Name, A to Z")
    expect(names(page).first).to_have_text("annual report")
    page.get_by_role("link", name="Next").click()
    expect(names(page).first).to_have_text("Note 049")
    page.get_by_label("Sort").select_option("Name, Z to A")
    expect(names(page).first).to_have_text("Звіт про ЯБЛУКА")


def test_files_that_fail_say_what_to_do_until_dismissed(page, site):
    site.open(page, "documents", "failing")
    files = {"torn.pdf": b"%PDF-1.7 torn", "song.mp3": b"ID3\x04\0\0" + bytes(99), "locked.pdf": encrypted_pdf()}
    choose(page, files)
    index(page, site, 3)
    advice = [
        "torn.pdf: It is damaged",
        "song.mp3: This type of file cannot be read. Save",
        "locked.pdf: It needs a password",
    ]
    failures = page.locator(".transfers .notice")
    expect(failures).to_contain_text(advice)
    expect(row(page, "torn.pdf")).to_contain_text("save it again, and upload the new copy")
    expect(page.locator("main")).not_to_contain_text(re.compile("unsupported-type|encrypted|Error|Retry"))

    page.get_by_role("link", name="Ready").click()
    expect(page.get_by_text("No documents here")).to_be_visible()
    expect(failures).to_contain_text(advice)
    failures.first.get_by_role("link").click()
    expect(page.locator("main")).to_contain_text("Not searchable. It is damaged")
    expect(page.locator("main")).not_to_contain_text(re.compile("Error|Retry"))
    go(page, "Documents")
    failures.first.get_by_role("button", name="Dismiss").click()
    page.reload()
    expect(failures).to_contain_text(advice[1:])
    expect(failures).to_have_count(2)


def test_retry_is_offered_where_it_can_help(page, site):
    site.home.ingest(event("file.uploaded", file_id="late", storage_key="late/a.txt", team="late"))
    site.open(page, "documents", "late")
    expect(row(page, "late")).to_contain_text("The object is not in its bucket. Upload it, then retry.")
    site.home.put("late/a.txt", "Here at last.")
    page.get_by_role("button", name="Retry").click()
    expect(row(page, "late")).to_contain_text("Pending")
    site.home.settle()
    expect(row(page, "late")).to_contain_text("Ready")


def test_replacing_a_file_asks_first_and_keeps_its_labels(page, site):
    upload(site.client("keep"), "rota.txt", "old", title="Night rota", tags=["staff"], collection="plans")
    site.home.settle()
    site.open(page, "documents", "keep")
    dialog, before = page.get_by_role("dialog"), site.captured
    choose(page, {"rota.txt": b"new"})
    expect(dialog).to_contain_text("It keeps its title “Night rota”. It keeps its tags “staff”.")
    dialog.get_by_role("button", name="Cancel").click()
    expect(dialog).to_have_count(0)
    assert site.captured == before

    choose(page, {"rota.txt": b"new", "other.txt": b"other"})
    dialog.get_by_role("button", name="Only the other one").click()
    index(page, site)
    assert {name: each[0] for name, each in labels(site, "keep").items()} == {"rota.txt": "old", "other.txt": "other"}

    page.get_by_text("Labels", exact=True).click()
    page.get_by_label("Collection").fill("archive ")
    choose(page, {"rota.txt": b"new"})
    expect(dialog).to_contain_text("Its collection will be “archive”, not “plans”.")
    dialog.get_by_role("button", name="Replace").click()
    index(page, site)
    assert labels(site, "keep")["rota.txt"] == ("new", "Night rota", ["staff"], "archive", "public")


def test_a_chosen_visibility_stays_and_a_typed_team_is_trimmed(page, site):
    site.open(page, "documents?team=elsewhere")
    applies = page.locator(".applies")
    expect(applies).to_have_text("New files will be public")
    page.get_by_label("Visibility").select_option("Another…")
    page.get_by_label("Its name").fill("staff")
    page.get_by_text("Team and labels").click()
    page.locator("main").get_by_label("Team").fill("twice ")
    choose(page, {"first.txt": b"one"})
    expect(row(page, "first.txt")).to_be_visible()
    go(page, "Search")
    go(page, "Documents")
    expect(applies).to_have_text("New files will be staff")
    choose(page, {"second.txt": b"two"})
    index(page, site, 2)
    assert {name: each[-1] for name, each in labels(site, "twice").items()} == {
        "first.txt": "staff",
        "second.txt": "staff",
    }
    page.goto(f"{site.url}/#/documents?team=twice%20")
    expect(names(page)).to_have_text(["second.txt", "first.txt"])


def test_the_visibility_that_a_file_inherits_is_shown_first(page, site):
    client = site.client("heirs", "public", "staff")
    upload(client, "pay.txt", "old", visibility="staff")
    client.delete("/documents/pay.txt")
    site.home.ingest(channel("created", "board", private=True, team="heirs"))
    site.open(page, "documents", "heirs", "public", "staff", "channel-members")
    choose(page, {"pay.txt": b"new"})
    expect(page.get_by_role("dialog")).to_contain_text("It will be staff, as the deleted file of this name was.")
    page.get_by_role("dialog").get_by_role("button", name="Upload").click()
    index(page, site)
    assert labels(site, "heirs")["pay.txt"][-1] == "staff"

    page.get_by_text("Labels", exact=True).click()
    page.get_by_label("Channel's id").fill("board")
    expect(page.locator(".applies")).to_have_text("New files will be channel-members")
    choose(page, {"minutes.txt": b"minutes"})
    expect(row(page, "minutes.txt").locator(".badge")).to_have_text(["Pending", "channel-members"])


def test_a_failed_version_says_that_the_earlier_one_answers(page, site):
    client = site.client("versions")
    for data in (pdf_bytes(["Medlars are picked after frost."]), b"%PDF-1.7 torn"):
        client.post("/documents", files={"file": ("guide.pdf", data)})
        site.home.settle()
    site.open(page, "documents", "versions")
    expect(row(page, "guide.pdf")).to_contain_text(re.compile("Failed.*The earlier version still answers"))
    go(page, "Search")
    ask(page, "medlars")
    found(page).click()
    expect(page.locator("main")).to_contain_text("The newest version failed.")
    expect(page.locator(".cited")).to_contain_text("picked after frost")
    expect(page.get_by_role("button", name="Download")).to_have_count(0)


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
    expect(page.get_by_label("Query")).to_have_value("pear")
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
    page.get_by_text("Filters and options").click()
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
    narrow = page.get_by_label("Find: Any of these tags")
    narrow.fill("payroll")
    expect(page.get_by_role("group", name="Any of these tags").locator(".pick")).to_contain_text("as typed")
    narrow.fill("#ВРОЖ")
    pick(page, "Any of these tags", "Врожай, 2026")
    expect(found(page)).to_have_text(["file.txt"])


def test_every_option_and_filter_reaches_the_api(page, site):
    team = {"team": "options"}
    fields = {"channel_id": "c", "project_id": "p", "thread_id": "t", "user_id": "ada", **team}
    upload(site.client("options"), "file.txt", "pear", tags=["x", "y"], collection="books")
    site.home.ingest(
        message("m,1", "pear", metadata={"row": 4, "say": "a, b"}, **fields), message("m2", "pear", **team)
    )
    site.open(page, "search?team=options&mode=keyword")
    page.get_by_text("Filters and options").click()
    typed = {
        "Project": "p, q",
        "Thread": "t ",
        "Author's id": "ada",
        "Document's id": "m,1",
        "Metadata": "row=4, say=a, b",
    }
    typed |= {"From": "2026-03-01", "To": "2026-03-03", "As the user": "ada", "Neighbours on each side": "1"}
    for label, value in (typed | {"Favour newer: half-life in days": "30", "Matches at a time": "5"}).items():
        page.get_by_label(label, exact=True).fill(value)
    for group, name in [("Type", "Message"), ("Kind", "Message"), ("Channel", "c")]:
        pick(page, group, name)
    page.get_by_label("Leave out system").check()
    ask(page, "pear")
    expect(found(page)).to_have_text(["ada"])

    page.get_by_label("Query").fill("")
    for label, value in {"Owner type": "post", "Owner": "7", "Least relevance": "0.5"}.items():
        page.get_by_label(label, exact=True).fill(value)
    for group, name in [("Any of these tags", "x"), ("All of these tags", "y"), ("Collection", "books")]:
        pick(page, group, name)
    for label in ("Rerank", "Follow the graph"):
        page.get_by_label(label).check()
    # Not answered, since that would load the reranker.
    page.route("**/rag/search_docs", lambda route: route.fulfill(status=422, json={"detail": "seen"}))
    with page.expect_request("**/rag/search_docs") as sent:
        ask(page, "pear")
    asked = sent.value.post_data_json
    assert {name for name, value in asked["filters"].items() if value} == set(Filters.model_fields)
    assert {name for name in OPTIONS if asked.get(name)} == set(OPTIONS) - {"offset"}


def test_a_shared_address_gives_the_same_results(new_page, site):
    # 09:00 UTC on 2 March, and 23:00, which in Kyiv is the next day.
    site.home.ingest(
        doc("morning", "pear", team="zones"),
        doc("night", "pear", at=14 * 3600, team="zones"),
        doc("theirs", "pear", team="aaa"),
    )
    kyiv, lima, stranger = (new_page(timezone_id=zone) for zone in ("Europe/Kyiv", "America/Lima", "UTC"))
    site.open(kyiv, "search", "zones")
    kyiv.get_by_text("Filters and options").click()
    kyiv.get_by_label("From", exact=True).fill("2026-03-03")
    ask(kyiv, "pear")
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
    expect(page.locator("tbody .named")).to_have_text(f"Ask Priya Raman about it. {MARKUP}Message in #press")


def test_a_phone_fits_and_snippets_have_no_markdown_signs(new_page, site):
    long, page = "довгеслово" * 12, new_page(viewport=PHONE)
    text = f"# Pears #\n\n## On **cold** days\n\nKeep C# and #42 as [written](a.md). {long}\n\n```\n# a comment\n```"
    site.home.ingest(doc(long, text, title=long, tags=[long], visibility=long[:60], team=long))
    site.open(page, f"search?q=pears&tags={long}", long, long[:60])
    snippet = page.get_by_role("article").locator(".text")
    expect(snippet).to_have_text(f"Pears On cold days Keep C# and #42 as written. {long} # a comment")
    expect(snippet.locator("mark")).to_have_text(["Pears"])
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
        page.get_by_label("Query").fill("plums")
        page.keyboard.press("Enter")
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
    expect(page.get_by_label("Query")).to_be_visible()
    page.route("**/console/icon.svg", lambda route: route.abort())
    page.route("**/rag/search_docs", answer)
    with page.expect_request("**/rag/search_docs"):
        ask(page, "plums")
    page.clock.fast_forward(6000)
    expect(page.get_by_text("The API is away")).to_be_visible()
    page.unroute("**/console/icon.svg")
    page.unroute("**/rag/search_docs")
    expect(page.get_by_text("The API is away")).to_have_count(0)
