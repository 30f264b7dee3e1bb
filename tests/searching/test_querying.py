"""`rag_ingest_dagster.search`, in the caller's process."""

from functools import partial

import pytest

from rag_ingest_dagster import SetupError, search
from tests.support.events import TEAM, message
from tests.support.fakes import FakeEmbedder


def test_search_takes_the_options_and_filters_of_the_api(make_home):
    embedder = FakeEmbedder()
    home = make_home({"embedder": embedder})
    home.ingest(message("q", "which pears?", channel_id="c"), message("a", "Conference", at=1, channel_id="c"))
    ask = partial(search, "pears", TEAM, settings=home.settings, embedder=embedder)
    page = ask(top_k=1, mode="keyword", context=1, channel_id=("c", "d"), filters={"kind": "message"})
    assert ([match.source_id for match in (*page, *page[0].after)], page.more) == (["q", "a"], False)
    assert page.warnings == ["No channel that you can read has the id or name `d`."]
    assert (len(ask()), ask(user_id="nobody")) == (2, [])
    with pytest.raises(SetupError, match="topk is no filter or option"):
        ask(topk=1)
    for name, wrong in (("team_id", [TEAM]), ("filters", "kind=doc"), ("expand", "false"), ("rerank", "no")):
        reason = "is wrong: Input should be a valid boolean" if name in ("expand", "rerank") else "must be"
        with pytest.raises(SetupError, match=f"^{name} {reason}"):
            search("pears", **{"team_id": TEAM, name: wrong}, settings=home.settings, embedder=embedder)
