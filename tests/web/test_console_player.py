"""A recording plays from its cited time, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.home import Home
from tests.support.recordings import recording, silence, speech_endpoint, spoken
from tests.web.browser import Site, ask

pytestmark = pytest.mark.services


@pytest.fixture
def hearing_site(tmp_path, milvus_uri):
    with speech_endpoint() as (url, _):
        site = Site(Home(tmp_path / "home", milvus_uri, speech_url=url, speech_model="whisper-1"))
        yield site
        site.stop()
        site.home.close()


def test_a_match_and_a_passage_play_from_their_time_and_subtitles_do_not(page, hearing_site):
    home = hearing_site.home
    home.put("orchard/talk.ogg", recording(silence(65), spoken("The press is mended."), silence(20), kind="ogg"))
    home.put("orchard/talk.srt", "1\n00:00:01,000 --> 00:00:02,000\nThe press is mended.")
    home.scan()
    hearing_site.open(page, "search", "orchard")
    ask(page, "press")
    expect(page.locator(".match")).to_have_count(2)
    for place in ("the results", "the document"):
        if place == "the document":
            page.get_by_role("link", name="talk.ogg").click()
            expect(page.locator(".chunks")).to_be_visible()
        page.get_by_role("button", name="Play from").click()
        expect(page.locator("audio")).to_have_js_property("readyState", 4)
        assert page.locator("audio").evaluate(
            "audio => Math.floor(audio.played.length ? audio.played.start(0) : audio.currentTime)"
        ) in (63, 64)
