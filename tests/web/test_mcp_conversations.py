"""An agent that knows only names reads conversations and asks, through the SDK's own client."""

import pytest

from tests.support.events import channel, message
from tests.support.home import Home
from tests.web.client import Api
from tests.web.test_mcp import beside, connect, url  # noqa: F401

pytestmark = pytest.mark.slow

DAY = 86_400
REPLIES = [f"entry {number}" for number in range(500)]


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri, embed_model="fake-256")
    ops, dev = {"channel_id": "C01"}, {"channel_id": "C02"}
    home.ingest(
        channel("created", "C01", name="ops"),
        channel("created", "C02", name="dev"),
        channel("created", "C04", name="yard"),
        channel("created", "C09", name="board", private=True),
        message("x1", "good morning", **ops),
        message("x2", "what is the code of the side gate?", at=DAY, user_id="birch", **ops),
        message("x3", "4471, then the hash key", at=DAY + 60, user_id="alder", reply_to="x2", **ops),
        message("x4", "long " * 900, at=2 * DAY, **ops),
        *(
            message(f"p{at}", "is the pump loud?", at=at * 9 * DAY, user_id="birch", channel_id="C04")
            for at in range(3)
        ),
        *(
            message(f"p{at}-{n}", f"try {n}", at=at * 9 * DAY + n, thread_id=f"p{at}", channel_id="C04")
            for at in range(3)
            for n in range(1, 7)
        ),
        message("y", "the migration diary", **dev),
        *(message(f"y{at}", text, at=at + 1, thread_id="y", **dev) for at, text in enumerate(REPLIES)),
    )
    yield Api(home)
    home.close()


def read_all(agent, way="next", **asked):
    pages = [agent.answer("read_messages", **asked)]
    while cursor := pages[-1].get(way):
        pages.append(agent.answer("read_messages", cursor=cursor, **asked))
    return [each["text"] for page in (pages if way == "next" else pages[::-1]) for each in page["messages"]]


def test_an_agent_lists_the_channels_reads_a_day_and_a_long_thread_and_gets_a_cited_answer(connect):  # noqa: F811
    agent = connect(read_only=True)
    assert {each["name"]: each["messages"] for each in agent.answer("list_channels")["channels"]} == {
        "ops": 4,
        "dev": 501,
        "yard": 21,
    }
    day = read_all(agent, channel="#ops", since="2026-03-03", until="2026-03-03")
    assert day == ["what is the code of the side gate?", "4471, then the hash key"]
    (opener,) = agent.answer("search", query="migration diary in:#dev", top_k=1)["matches"]
    assert (opener["cut"], len(beside(opener))) == (True, 10)
    more = agent.answer("read_document", source_id=opener["source_id"])["more"]
    assert read_all(agent, **more) == ["the migration diary", *REPLIES]
    answer = agent.answer("ask", question="side gate code?")
    assert (answer["answered"], "4471" in answer["answer"], answer["answer"][-3:]) == (True, True, "[1]")
    assert [each["citation"] for each in answer["citations"]] == ["alder, #ops, 2026-03-03 09:01 UTC"]
    assert [each["user_id"] for each in agent.answer("find_experts", q="side gate code")["experts"]] == ["alder"]


def test_pages_that_a_budget_ends_early_join_up_and_a_cut_is_marked(connect):  # noqa: F811
    agent, small = connect(), {"max_characters": 4000, "limit": 500}
    assert read_all(agent, thread="y7", **small)[1:] == REPLIES
    assert read_all(agent, "previous", thread="y", latest=True, **small)[1:] == REPLIES
    assert "entry 250" in [each["text"] for each in agent.answer("read_messages", around="y250", **small)["messages"]]
    page = agent.answer("read_messages", channel="ops", latest=True, **small)
    assert ([each["cut"] for each in page["messages"]], page["next"]) == ([True], None)
    assert "more" not in agent.answer("read_document", source_id="x2")
    assert agent.refusal("read_messages", channel="board") == agent.refusal("read_messages", channel="nowhere")


def test_later_matches_are_in_brief_and_say_so_unless_groups_are_asked_for(connect):  # noqa: F811
    agent, asked = connect(), {"query": "pump loud in:#yard", "top_k": 3}
    brief, whole = (agent.answer("search", **asked, **more)["matches"] for more in ({}, {"group": True}))
    assert [(len(each["after"]), "cut" in each, "author" in each) for each in brief] == [
        (6, False, True),
        (4, True, True),
        (2, True, False),
    ]
    assert [(len(each["after"]), each["author"]) for each in whole] == [(6, "birch")] * 3
    assert brief[2]["citation"].startswith("birch, #yard, 2026-03-")
