import json

from tests.support.events import deleted, doc
from tests.support.webhook import listening

STORY = "That spring Olena sold the mill. Nobody told Olena why, and so Olena wrote to Taras. At last Taras came."
NAMES, BOOK_CLUB = "generated:name_profile", "generated:book_club_profile"


def answering(_):
    content = json.dumps({"title": "The Mill", "plot": "A mill is sold.", "themes": ["loss"]})
    return 200, {"choices": [{"message": {"content": content}}]}


def artifacts(home):
    return {(chunk.source_id, chunk.artifact) for chunk in home.chunks()}


def test_profiles_are_cached_by_content_and_go_with_their_source(make_home):
    with listening(answering) as (url, asked):
        home = make_home(profile_url=url, profile_model="small")
        home.ingest(doc("book", STORY, doc_type="Books"), doc("page", STORY))
        assert artifacts(home) == {("book", None), ("book", NAMES), ("book", BOOK_CLUB), ("page", None)}
        home.ingest(doc("copy", STORY, doc_type="books"))
        home.run(rerun=True)
        assert len(asked) == 1
        home.ingest(doc("book", STORY.replace("Olena", "Marta"), at=1, doc_type="books"), deleted("doc", "copy", at=1))
    assert sorted(home.texts()) == ["book", "page"]
    assert "Olena" not in " ".join(home.texts()["book"])


def test_a_failed_profile_is_shown_and_does_not_fail_the_document(make_home):
    with listening(lambda _: (400, {})) as (url, _):
        home = make_home(profile_url=url, profile_model="small", profile_collections=["*"])
        home.ingest(doc("book", STORY))
    view = home.documents()["book"]
    assert (view["status"], artifacts(home)) == ("Indexed", {("book", None), ("book", NAMES)})
    assert view["note"].startswith("no book club profile")


def test_non_public_text_goes_to_no_endpoint_unless_allowed(make_home):
    with listening(answering) as (url, asked):
        home = make_home(profile_url=url, profile_model="small")
        home.ingest(doc("book", STORY, doc_type="books", visibility="team"))
        assert (asked, "RAG_PROFILE_NON_PUBLIC" in home.documents()["book"]["note"]) == ([], True)
        home = home.reopened(profile_non_public=True)
        home.run(rerun=True)
    assert ("book", BOOK_CLUB) in artifacts(home)
    assert {chunk.visibility for chunk in home.chunks()} == {"team"}
