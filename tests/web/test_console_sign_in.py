"""Signing in through a provider in Chromium, and asking as the person who has."""

from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from tests.support.chat import chatting
from tests.support.events import channel, message, user
from tests.support.home import Home
from tests.web.browser import Site, ask, box

pytestmark = pytest.mark.services

QUESTION, SECRET = "Who buys the north field?", "Halvard buys the north field in May."


@pytest.fixture(scope="module")
def site(tmp_path_factory, milvus_uri, provider):
    site = Site(Home(tmp_path_factory.mktemp("site"), milvus_uri, **provider.settings(oidc_admins="root@orchard.test")))
    site.home.ingest(
        *(user(name, email=f"{provider.account(name)}@orchard.test") for name in ("ada", "bo")),
        channel("created", "c1", name="general"),
        channel("created", "c9", name="board", private=True),
        channel("member.added", "c9", user_id="ada"),
        message("open", "Whoever buys the north field gets the old fence too.", channel_id="c1"),
        message("sale", SECRET, channel_id="c9"),
    )
    yield site
    site.stop()
    site.home.close()


@pytest.fixture
def visit(browser, site):
    """Each visit has a browser of its own. It is not `new_page`, which allows no second server."""
    errors = []
    with ExitStack() as contexts:

        def visit(path=""):
            page = contexts.enter_context(browser.new_context()).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", errors.append)
            page.goto(f"{site.url}/{path}")
            return page

        yield visit
    assert not errors


def sign_in(page, name, press="Authorize"):
    page.get_by_role("button", name="Sign in with your work account").click()
    page.get_by_placeholder("sub").fill(name)
    page.get_by_role("button", name=press).click()
    return page


def answer(page):
    return page.get_by_role("region", name="Answer")


def test_only_the_member_is_answered_from_the_private_channel_until_they_are_made_inactive(visit, site):
    member, outsider = sign_in(visit(), "ada"), sign_in(visit(), "bo")
    with chatting(site.home.services, chat_non_public=True) as chat:
        chat.reply = lambda prompt: "Halvard does [1][2]." if SECRET in prompt else "It comes with a fence [1]."
        ask(outsider, QUESTION)
        expect(answer(outsider).get_by_role("list", name="Sources")).to_contain_text("#general")
        expect(outsider.get_by_role("article")).to_have_count(1)
        assert "Halvard" not in outsider.content() + chat.sent
        ask(member, QUESTION)
        expect(answer(member)).to_contain_text("Halvard does")
        answer(member).get_by_role("list", name="Sources").get_by_role("link", name="#board").click()
    expect(member.locator(".cited")).to_contain_text(SECRET)
    outsider.goto(member.url)
    expect(outsider.get_by_role("alert")).to_be_visible()
    assert "Halvard" not in outsider.content()

    site.home.capture(user("ada", active=False, at=1))
    assert member.request.post(f"{site.url}/rag/ask", data={"question": QUESTION}).status == 401
    expect(member.get_by_role("alert")).to_contain_text("Your session has ended")
    assert "Halvard" not in member.content()
    expect(sign_in(member, "ada").get_by_role("alert")).to_contain_text("no longer active")


def test_a_stranger_is_told_so_an_admin_comes_back_to_their_page_and_signing_out_ends_the_session(visit, provider):
    page = sign_in(visit("#/tokens"), provider.account("stranger"), "Deny")
    expect(page.get_by_role("alert")).to_contain_text("cancelled or refused")
    expect(sign_in(page, "stranger").get_by_text("No team knows your e-mail address")).to_be_visible()
    page.get_by_role("button", name="Sign out").click()

    expect(sign_in(page, provider.account("root")).get_by_role("heading", level=1)).to_have_text("Tokens")
    tab = page.context.new_page()
    tab.goto(page.url.partition("#")[0])
    expect(box(tab)).to_be_visible()
    (cookie,) = [each for each in page.context.cookies() if each["name"] == "rag_session"]
    page.get_by_role("button", name="Sign out").click()
    expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()
    page.context.add_cookies([cookie])
    assert page.request.get(page.url.partition("#")[0] + "me").status == 401
