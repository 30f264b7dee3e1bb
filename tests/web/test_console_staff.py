"""The pages for staff in Chromium: conversations, answers, channels, people, and the way back."""

import json
import re
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

import rag_ingest_dagster
from tests.support.chat import chatting
from tests.support.events import TEAM, channel, doc, message, user
from tests.web.browser import MARKUP, PHONE, ask, box, fits, found, go, names, open_filters
from tests.web.client import upload

pytestmark = pytest.mark.services

SAMPLE = Path(rag_ingest_dagster.__file__).parent / "sample"
LAPTOP = {"width": 1280, "height": 800}
MEMBER, OUTSIDER = "user:3", "user:4"
PEARS, BUDGET = "When do the pears go to the juice factory?", "Do we have the budget for new crates?"


@pytest.fixture(scope="module")
def site(site):
    upload(site.public, "cider-press.md", (SAMPLE / "cider-press.md").read_text())
    lines = (line for name in ("chat.jsonl", "events.jsonl") for line in (SAMPLE / name).read_text().splitlines())
    linked = message("linked", "Medlars are in.", user_id="user:2", channel_id="general", url="https://chat.test/m/1")
    site.home.ingest(*map(json.loads, lines), linked)
    return site


@pytest.fixture
def page(new_page):
    return new_page(viewport=LAPTOP, timezone_id="UTC", locale="en-GB")


def answer(page):
    return page.get_by_role("region", name="Answer")


def thumbs(site):
    return [json.loads(each.read_text()) for each in (site.home.settings.home / "lake" / "feedback").rglob("*.json")]


def test_a_result_reads_as_chat_and_its_score_is_behind_advanced(page, site):
    site.open(page, "search?q=juice factory&mode=keyword", TEAM, user_id=OUTSIDER)
    best = page.get_by_role("article").first
    expect(best.locator(".line")).to_contain_text(
        [re.compile("Head Picker14 Sept 2026, 13:40When do the pears"), re.compile("Office Manager.*13:43Thursday")]
    )
    open_filters(page)
    expect(page.get_by_role("group", name="Author").locator(".pick")).to_have_count(4)
    expect(best).to_be_in_viewport(ratio=1)
    expect(page.locator("main")).not_to_contain_text(re.compile(r"Rerank|user:\d|\d\.\d\d"), use_inner_text=True)
    page.get_by_text("Advanced").click()
    expect(best.locator(".score")).to_be_visible()

    page.get_by_role("group", name="Author").get_by_label("Head Picker").check()
    ask(page, "medlars")
    expect(best.locator(".byline strong").first).to_have_text("Head Picker")
    expect(best.get_by_role("link", name="Source")).to_have_attribute("href", "https://chat.test/m/1")


def test_only_a_member_is_answered_from_a_private_channel_and_the_citation_opens_the_message(page, new_page, site):
    site.open(outsider := new_page(), "search", TEAM, user_id=OUTSIDER)
    ask(outsider, BUDGET)
    expect(answer(outsider).get_by_role("button", name="Useful", exact=True)).to_be_visible()
    expect(outsider.locator("main")).not_to_contain_text(re.compile("200 of them|#office"))

    site.open(page, "search", TEAM, user_id=MEMBER)
    ask(page, BUDGET)
    expect(answer(page)).to_contain_text("Yes, for 200 of them.")
    assert not thumbs(site)
    for thumb in (answer(page), page.get_by_role("article").first):
        thumb.get_by_role("button", name="Useful", exact=True).click()
        expect(thumb.get_by_role("button", pressed=True)).to_have_count(1)
    assert {(each["query"], each["user_id"], each["useful"]) for each in thumbs(site)} == {(BUDGET, MEMBER, True)}

    answer(page).get_by_role("link", name="#office").first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("A message from Office Manager")
    expect(page.locator(".heading").get_by_role("link")).to_have_text(["Office Manager", "#office"])
    expect(page.locator(".timeline .text")).to_contain_text([BUDGET, "200 of them"])
    expect(page.locator(".cited")).to_contain_text("200 of them")
    expect(page.locator(".cited")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="← Search").click()
    expect(answer(page).get_by_role("button", pressed=True)).to_have_count(1)


def test_a_models_answer_is_text_that_loads_nothing_and_can_be_followed_up(page, site):
    # The fixture fails a test in which the page asks another server for anything.
    lure = "http://127.0.0.1:1/"
    with chatting(site.home.services) as chat:
        chat.reply = lambda _: ["On **Thursday** [1]. ", f"![a]({lure}a.png) [more]({lure}) <img src={lure}> {MARKUP}"]
        site.open(page, "search", TEAM, user_id=OUTSIDER)
        ask(page, PEARS)
        written = answer(page).locator(".written")
        expect(written.get_by_role("link")).to_have_text(["1"])
        expect(written).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)

        chat.reply = lambda prompt: "Forty [1]." if "north gate" in prompt else PEARS
        page.get_by_label("Follow-up question").fill("How many crates?")
        page.keyboard.press("Enter")
        expect(written.last).to_have_text("Forty 1.")
        assert PEARS in json.dumps(chat.requests[1])
    written.last.get_by_role("link").click()
    expect(page.locator(".cited")).to_contain_text(re.compile("juice factory|north gate"))


def test_the_box_finds_files_people_and_channels_too(page, site):
    site.open(page, "search?mode=keyword", TEAM, user_id=OUTSIDER)
    for typed, chip in [("press CIDER", "cider"), ("storek", "Storekeeper"), ("deliv", "#deliveries")]:
        ask(page, typed)
        expect(page.locator(".called a")).to_contain_text([chip], ignore_case=True)
    ask(page, "pears juice factory")
    for tab, shown, wanted in [
        ("Files", found(page), re.compile("cider", re.IGNORECASE)),
        ("Channels", page.locator(".tiles strong"), "#deliveries"),
        ("People", page.locator(".expert .tile strong"), re.compile("Office Manager|Van Driver")),
    ]:
        page.get_by_role("button", name=tab).click()
        expect(shown.first).to_have_text(wanted)


def test_channels_have_their_members_and_timeline_and_a_listed_message_has_its_words(page, new_page, site):
    site.open(outsider := new_page(), "channels", TEAM, user_id=OUTSIDER)
    expect(outsider.locator(".tiles strong")).to_have_text(["#deliveries", "#general"])
    outsider.goto(f"{site.url}/#/channel?id=office")
    expect(outsider.get_by_role("alert")).to_contain_text("This channel is not here")

    site.open(page, "channels", TEAM, user_id=MEMBER)
    page.get_by_role("link", name=re.compile("#office.*2 members.*private")).click()
    expect(page.locator(".members li")).to_have_text(["Office Manager", "Storekeeper"])
    expect(page.locator(".timeline .text")).to_contain_text([BUDGET, "200 of them"])
    page.goto(f"{site.url}/#/documents?show=messages")
    expect(page.get_by_role("row").filter(has_text=BUDGET)).to_contain_text("Storekeeper in #office")


def test_a_name_goes_on_past_its_first_rows_and_is_searched_where_it_stands(page, site):
    team, letters = {"team": "namers"}, "bcdfghklm"
    others = [f"Ta{one}o Ve{two}i" for one in letters for two in letters][:65]
    site.home.ingest(
        channel("created", "c", private=True, **team),
        *(message(f"m{at}", f"Ask Priya Raman and {name}.", channel_id="c", **team) for at, name in enumerate(others)),
    )
    site.open(page, "names?team=namers")
    more = page.get_by_role("button", name="Show more")
    expect(page.locator(".chips a")).to_have_count(60)
    more.click()
    expect(page.locator(".chips a")).to_have_count(66)
    page.get_by_role("link", name="Priya Raman").click()
    expect(page.locator(".writings li")).to_have_count(50)
    more.last.click()
    expect(page.locator(".writings li")).to_have_count(65)
    page.get_by_role("link", name="Search for it").click()
    expect(page.get_by_role("article").first).to_contain_text("Ask Priya Raman")


def test_a_typed_date_is_one_step_of_history_and_back_returns_to_the_same_place(page, site):
    site.home.ingest(*(doc(f"d{at}", "pear", title=f"Résumé {at} (final)", team="backs") for at in range(40)))
    site.open(page, "search?q=pear", "backs")
    open_filters(page)
    before = page.evaluate("history.length")
    page.get_by_label("From", exact=True).press_sequentially("02022026")
    expect(page).to_have_url(re.compile("since=2026-02-02"))
    assert page.evaluate("history.length") == before + 1

    go(page, "Documents")
    page.get_by_label("Find by name").fill("final resume")
    expect(page).to_have_url(re.compile("q=final"))
    for back in (page.go_back, page.get_by_role("link", name="← Documents").click):
        page.get_by_role("link", name="Résumé 0 (final)").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Résumé 0 (final)")
        back()
        expect(page.get_by_label("Find by name")).to_have_value("final resume")
        expect(names(page).last).to_be_in_viewport()


def test_a_removed_members_open_pages_lose_the_private_text(page, site):
    team = {"team": "leavers"}
    site.home.ingest(
        user("ada", name="Ada", **team),
        channel("created", "c", name="board", private=True, **team),
        channel("member.added", "c", user_id="ada", **team),
        message("m", "Priya Raman buys the north field.", channel_id="c", user_id="ada", **team),
    )
    site.open(page, "search?q=Who buys the north field?", "leavers", user_id="ada")
    tabs = [page]
    for path in ("document?id=m", "documents", "channel?id=c", "name?name=Priya Raman", "person?id=ada"):
        tabs.append(page.context.new_page())
        tabs[-1].goto(f"{site.url}/#/{path}")
    for tab in tabs:
        expect(tab.locator("main")).to_contain_text("Raman buys")
    site.home.capture(channel("member.removed", "c", user_id="ada", at=1, **team))
    for tab in tabs:
        expect(tab.locator("main")).not_to_contain_text(re.compile("Raman buys|Searchable|#board"))


def test_refusals_are_in_plain_words(page, site):
    site.open(page, "search", TEAM, user_id=OUTSIDER)
    for path, said in {
        "document?id=never": "This is not here. It may have been deleted, or you may not have access to it.",
        "search?q=pear&min_relevance=7": "Least relevance must be at most 1.",
        "search?q=pear&context=1.5": "The number of neighbours must be a whole number.",
        "search?q=pear&since=soon": "The first day must be a date.",
        "name?name=Nobody Known": "Nothing that you can read has this name.",
    }.items():
        page.goto(f"{site.url}/#/{path}")
        expect(page.get_by_role("alert")).to_have_text(said)


def press(page, target):
    """Tabs to it, which must then show that it has the focus, and presses Enter."""
    expect(target).to_be_visible()
    element = target.element_handle()
    for _ in range(150):
        if element.evaluate("node => node.matches(':focus-visible')"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    raise AssertionError(f"the keyboard does not reach {target}")


def tour(page, is_admin):
    """Uses every page with the keyboard alone, and gives its name once it is drawn."""
    main, menu = page.locator("main"), page.locator("aside")

    def after(name, target, shown):
        press(page, target)
        expect(page.locator(shown).first).to_be_visible()
        return name

    def link(within, name):
        return within.get_by_role("link", name=name).first

    expect(box(page)).to_be_focused()
    page.keyboard.type(PEARS)
    yield after("answer", box(page), ".answer .thumbs")
    yield after("filters", main.get_by_role("button", name="Filters"), ".pick")
    yield after("message", link(answer(page), "#deliveries"), ".cited")
    yield after("channels", link(menu, "Channels"), ".channels .tile")
    yield after("channel", link(main, "#deliveries"), ".members")
    yield after("people", link(menu, "People"), ".people .tile")
    yield after("person", link(main, "Storekeeper"), ".writings")
    yield after("documents", link(menu, "Documents"), ".documents .named")
    yield after("document", link(main, "Cold storage"), ".chunks")
    yield after("names", link(menu, "Names"), ".names .chips")
    yield after("name", main.locator(".chips a").first, ".writings")
    for name in menu.get_by_role("navigation", name="Admin").get_by_role("link").all_inner_texts() if is_admin else ():
        press(page, link(menu, name))
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        expect(main.locator("table, .facts, .empty, .route").filter(visible=True).first).to_be_visible()
        yield name


@pytest.mark.parametrize(
    ("user_id", "size", "colours"),
    [(MEMBER, LAPTOP, "light"), (OUTSIDER, PHONE, "dark"), (None, PHONE, "light")],
    ids=["member", "outsider", "admin"],
)
def test_every_page_works_by_keyboard_fits_and_has_no_serious_fault_of_accessibility(
    new_page, site, user_id, size, colours
):
    page, faults = new_page(viewport=size, color_scheme=colours, reduced_motion="reduce"), []
    page.add_init_script(Axe().axe_script)
    site.open(page, f"search?team={TEAM}", user_id and TEAM, user_id=user_id)
    for name in tour(page, is_admin=not user_id):
        assert fits(page), name
        violations = page.evaluate("axe.run({resultTypes: ['violations']}).then((found) => found.violations)")
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        faults += [f"{name}: {each['id']} at {each['nodes'][0]['html'][:200]}" for each in serious]
    assert not faults, "\n".join(faults)
