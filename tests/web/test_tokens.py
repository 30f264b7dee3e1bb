"""Issuing tokens, and the access log: by the API, and in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from sqlalchemy import event as sql_event

from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, doc, message, user
from tests.web.browser import PHONE, fits


def board(team=TEAM):
    return [
        user("u7", name="kiwi", full_name="Ada Lovell", email="ada@orchard.test", team=team),
        channel("created", "c9", name="board", private=True, team=team),
        channel("member.added", "c9", user_id="u7", team=team),
        message("m", "the north field", channel_id="c9", user_id="u8", author_name="Bo Birch", team=team),
        doc("d", "plans", visibility="board only", team=team),
    ]


def issue(api, **fields):
    return api.admin.post("/tokens", json={"team_id": TEAM} | fields)


def test_a_slip_in_a_token_is_refused_or_warned_of(api):
    api.home.ingest(*board())
    refused = [({"user_id": name}, "u7") for name in ("Ada Lovell", "ada", "@kiwi", "ada@orchard.test")]
    refused += [({"user_id": "Bo Birch"}, "u8"), ({"name": "a\nb"}, "name"), ({"name": " "}, "name")]
    refused += [({"visibilities": [each]}, "one label") for each in ("public channel-members", "Public,internal")]
    before = len(api.tokens.all())
    for fields, said in refused:
        answer = issue(api, **fields)
        assert (answer.status_code, said in answer.json()["detail"]) == (422, True), fields
    assert api.admin.post("/tokens/check", json={"team_id": "x"}).json()["warnings"]
    assert len(api.tokens.all()) == before

    warned = [
        ({"team_id": "Orchard"}, "a team"),
        ({"user_id": "u9"}, "a user"),
        ({"visibilities": ["intern"]}, "no doc"),
    ]
    for fields, said in [*warned, ({"visibilities": ["public", "channel-members"]}, "every private channel")]:
        (warning,) = issue(api, **fields).json()["warnings"]
        assert said in warning
    for fields in ({}, {"user_id": "u7"}, {"user_id": "u8"}, {"visibilities": ["board only"]}):
        assert issue(api, **fields).json()["warnings"] == []


def test_the_log_says_whose_a_token_is_and_who_changed_members_until_they_are_erased(api):
    api.home.ingest(*board())
    platform = api.client(TEAM, "public", "channel-members", name="Chat platform")
    issue(api, user_id="u7", name="Ada's laptop")
    platform.post("/ingest/one", json=channel("member.removed", "c9", user_id="u7", at=1)).raise_for_status()
    api.public.post("/ingest/one", json=channel("created", "c1", private=True)).raise_for_status()
    api.home.ingest(user("u7", active=False, at=2), user("u7", active=False, at=2))

    log = api.admin.get("/access-log").json()
    inactive, closed, removed, issued = log[:4]
    assert (inactive["action"], inactive["details"]["active"]) == ("user.updated", False)
    assert (closed["actor"], closed["details"]["private"]) == (f"token:{api.tokens.all()[1].id}", True)
    assert (removed["action"], removed["actor_name"]) == ("channel.member.removed", "Chat platform")
    assert removed["details"].items() >= {"channel": "board", "user_ids": ["u7"], "users": ["Ada Lovell"]}.items()
    assert issued["details"].items() >= {"name": "Ada's laptop", "user_id": "u7", "user_name": "Ada Lovell"}.items()
    assert issued["details"]["sees"] == "public, and the private channels of Ada Lovell"
    assert [each for at in range(0, 12, 3) for each in api.admin.get(f"/access-log?limit=3&offset={at}").json()] == log

    erase(api.home.services, TEAM, user_id="u7")
    assert not re.search("u7|ada[@' ]|kiwi", api.admin.get("/access-log").text + api.admin.get("/tokens").text, re.I)


def test_the_log_finds_its_events_by_an_index(api):
    asked, engine = [], api.home.ledger.database.engine
    sql_event.listen(engine, "before_cursor_execute", lambda *call: asked.append(call[2:4]))
    api.admin.get("/access-log")
    statement, values = next(each for each in asked if "channel.member.added" in each[0])
    with engine.connect() as connection:
        assert "ix_rag_events_access" in str(
            connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all()
        )


@pytest.mark.services
@pytest.mark.parametrize("end", ["revoked", "expired"])
def test_an_ended_tokens_tab_does_not_become_the_admins(page, site, end, monkeypatch):
    token, secret = site.tokens.issue("tabs", expires_days=1)
    site.open(page, "tokens")
    theirs = page.context.new_page()
    theirs.goto(f"{site.url}/#token={secret}")
    expect(theirs.get_by_role("button", name="Sign out")).to_be_visible()
    if end == "revoked":
        site.tokens.revoke(token.id)
    else:
        monkeypatch.setattr("rag_ingest_dagster.stores.ledger.tokens.now", lambda: token.expires_at)
    for _ in range(2):
        theirs.reload()
        expect(theirs.get_by_role("heading", name="Sign in")).to_be_visible()
    # A new tab is served by the admin's, which shows that the ended one would have been too.
    new = page.context.new_page()
    new.goto(site.url)
    expect(new.get_by_role("link", name="Tokens")).to_be_visible()
    assert theirs.evaluate("sessionStorage.getItem('rag-ingest.token')") is None


@pytest.mark.services
def test_the_form_issues_once_says_what_a_token_sees_and_asks_about_slips(page, site):
    site.home.ingest(*board("form"))
    site.open(page, "tokens?team=form")
    button, dialog, secrets = (
        page.get_by_role("button", name="Issue"),
        page.get_by_role("dialog"),
        page.get_by_label("The new token"),
    )

    def issued():
        return [each.name for each in site.tokens.all() if each.team_id in ("form", "from")]

    expect(button).to_be_visible()
    assert "channel-members" not in page.locator("main form").inner_html()
    page.get_by_label("Name", exact=True).fill("Laptop")
    page.get_by_label("Only as the user").fill("Ada Lovell")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("^Only as the user: .*u7"))
    page.get_by_label("Only as the user").fill("u7")
    button.dblclick()
    expect(page.get_by_role("row").filter(has_text="Laptop")).to_contain_text("the private channels of Ada Lovell")
    expect(secrets).to_be_focused()
    # The second click of a slow double one.
    button.dispatch_event("click", {"detail": 2})

    page.get_by_label("Only as the user").clear()
    page.get_by_label("Name", exact=True).fill("Platform")
    page.get_by_label("Visibilities").fill("public channel-members")
    button.click()
    expect(page.get_by_role("alert")).to_contain_text("would be one label")
    page.get_by_label("Visibilities").fill("public, channel-members")
    page.get_by_label("For the team").fill("from")
    button.click()
    expect(dialog).to_contain_text(re.compile("Nothing is known of a team.*every private channel"))
    page.keyboard.press("Escape")
    page.get_by_label("For the team").fill("form")
    button.click()
    dialog.get_by_role("button", name="Issue all the same").click()
    expect(secrets).to_have_count(2)
    assert issued() == ["Laptop", "Platform"]
    page.set_viewport_size(PHONE)
    assert fits(page)

    site.home.capture(*(channel("member.added", "c9", user_id=f"n{at}", team="form") for at in range(50)))
    page.goto(f"{site.url}/#/access-log")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("channel.member.added.*board.*n49"))
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("row").filter(has_text="Laptop")).to_contain_text("Ada Lovell")
    assert fits(page)
