"""Listing, uploading and replacing documents in the console, in Chromium. Each test has a team of its own."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.events import channel, doc, event
from tests.support.files import encrypted_pdf, pdf_bytes
from tests.web.browser import ask, choose, found, go, names
from tests.web.client import upload

pytestmark = pytest.mark.services


def row(page, name):
    return page.get_by_role("row").filter(has_text=name)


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
    files = {"torn.pdf": b"%PDF-1.7 torn", "pack.rar": b"Rar!\x1a\x07\0" + bytes(99), "locked.pdf": encrypted_pdf()}
    choose(page, files)
    index(page, site, 3)
    advice = [
        "torn.pdf: It is damaged",
        "pack.rar: This type of file cannot be read. Save",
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
    expect(page.locator(".applies")).to_have_text("New files will be private channel")
    choose(page, {"minutes.txt": b"minutes"})
    expect(row(page, "minutes.txt").locator(".badge")).to_have_text(["Pending", "private channel"])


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
    expect(page.get_by_role("button", name="Download")).to_have_count(1)


def test_a_long_history_is_shown_a_page_at_a_time(page, site):
    site.home.ingest(*(doc("d", f"plums {n}", at=n, team="edited", event_id=f"e{n}.") for n in range(103)))
    site.open(page, "document?team=edited&id=d", "edited")
    page.get_by_text("Advanced").click()
    page.get_by_role("button", name="Show older (3)").click()
    expect(row(page, "doc.upsert")).to_have_count(3)
    page.get_by_role("button", name="Show newer (100)").click()
    expect(row(page, "e102.")).to_contain_text("indexed", ignore_case=True)


def test_a_document_takes_a_new_version_and_so_does_a_file_from_a_folder(page, site):
    site.home.put("folders/guides/press.md", "first")
    site.home.scan()
    site.open(page, "documents", "folders")
    dialog = page.get_by_role("dialog")
    choose(page, {"press.md": b"second"})
    expect(dialog).to_contain_text("It will be a new version of “guides/press.md”.")
    dialog.get_by_role("button", name="Replace").click()
    index(page, site)
    assert site.home.texts("folders") == {"guides/press.md": ["second"]}

    names(page).click()
    expect(page.get_by_text("Upload a new version")).to_be_visible()
    for name, data in {"empty.md": b"", "setup.exe": b"MZ\x90\0" + bytes(200)}.items():
        choose(page, {name: data})
        dialog.get_by_role("button", name="Replace").click()
        expect(page.locator(".transfers .notice")).to_contain_text("Not uploaded.")
        page.get_by_role("button", name="Dismiss").click()
    assert not site.home.pending
    choose(page, {"press, final.md": b"third"})
    dialog.get_by_role("button", name="Replace").click()
    index(page, site)
    expect(page.locator(".chunks .text")).to_have_text("third")
    assert site.home.texts("folders") == {"guides/press.md": ["third"]}


def test_300_files_show_at_once_and_a_reload_warns_and_says_what_was_lost(page, site):
    site.open(page, "documents", "bulk")
    expect(page.locator(".applies")).to_contain_text("public")
    page.route("**/uploads/plan", lambda route: None)
    # A browser warns only of leaving a page that has been used.
    page.get_by_role("heading", level=1).click()
    choose(page, {f"{number}.txt": b"text" for number in range(300)})
    expect(page.locator(".transfers")).to_contain_text("Checking 300 files")
    warned = []
    page.on("dialog", lambda dialog: (warned.append(dialog.type), dialog.accept()))
    page.reload()
    expect(page.locator(".transfers summary")).to_contain_text("300 files: Not uploaded, because the page was reloaded")
    assert warned == ["beforeunload"]


def test_files_of_one_name_are_both_kept_and_share_no_title(page, site):
    site.open(page, "documents", "twins")
    page.get_by_text("Labels", exact=True).click()
    page.get_by_label("Title").fill("Rota")
    twins = [{"name": "rota.txt", "mimeType": "text/plain", "buffer": text} for text in (b"day", b"night")]
    page.locator("input[type=file]").set_input_files(twins)
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(re.compile(r"will be “rota \(2\).txt”.*A title is for one file"))
    dialog.get_by_role("button", name="Upload").click()
    index(page, site, 2)
    assert {name: each[:2] for name, each in labels(site, "twins").items()} == {
        "rota.txt": ("day", "rota.txt"),
        "rota (2).txt": ("night", "rota (2).txt"),
    }


def test_confidential_says_what_it_means_before_anything_is_sent(page, site):
    site.open(page, "documents", "sealed", "public", "confidential")
    page.get_by_label("Visibility").select_option("confidential")
    meaning, before = "Nobody will be able to search or read its text here, or download the original", site.captured
    expect(page.locator(".applies")).to_contain_text(meaning)
    choose(page, {"wages.txt": b"wages"})
    expect(page.get_by_role("dialog")).to_contain_text(meaning)
    page.keyboard.press("Escape")
    expect(page.locator(".transfers")).to_have_text("")
    assert site.captured == before
