"""What one search may cost."""

from rag_ingest_dagster.searching import search
from tests.searching.conftest import Team
from tests.support.events import doc, message


def test_a_page_gives_a_bounded_number_of_neighbours_and_says_so(team, monkeypatch):
    monkeypatch.setattr(search, "MAX_NEIGHBOURS", 12)
    team.ingest(*(message(f"m{n}", f"pear w{n}", at=n, channel_id="c") for n in range(8)))
    page = team.ask("pear", top_k=5, context=2)
    assert [bool(match.before or match.after) for match in page] == [True] * 3 + [False] * 2
    assert "Only the first 3 matches have their context" in page.warnings[0]
    rest = team.ask("pear", top_k=2, offset=3, context=2)
    assert (all(match.before or match.after for match in rest), rest.warnings) == (True, [])


def test_the_reranker_reads_a_bounded_number_of_candidates_however_deep_the_page(make_home):
    team = Team(make_home(max_top_k=4, rerank_candidates=2))
    team.ingest(*(doc(f"d{n}", f"pear w{n}") for n in range(12)))
    page = team.ask("pear", top_k=4, offset=6, rerank=True)
    assert ([match.relevance for match in page], page.more, len(team.reranker.read)) == ([None] * 4, True, 4)
    assert "Only the best 4 candidates were reranked" in page.warnings[0]
    strict = team.ask("pear", top_k=4, offset=2, min_relevance=0.1)
    assert (len(strict), strict.more, "were left out" in strict.warnings[0]) == (2, False, True)
