import itertools

import pytest

from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.requests import OPTIONS, read_filters
from tests.support.fakes import FakeReranker
from tests.support.home import Home

_teams = (f"team{number}" for number in itertools.count())


class Team:
    """A new team in a home that tests share."""

    def __init__(self, home):
        self.home, self.id = home, next(_teams)
        self.reranker = vars(home.services)["reranker"] = FakeReranker()

    def ingest(self, *events):
        self.home.ingest(*(each | {"team_id": self.id} for each in events))
        return self

    def ask(self, query, **given):
        options = {name: given.pop(name) for name in OPTIONS if name in given}
        return guarded.search(self.home.services, query, read_filters(self.id, given), **options)

    def ids(self, query, **given):
        return [match.source_id for match in self.ask(query, **given)]

    def around(self, source_id, reach, **given):
        (match,) = self.ask("anything", source_id=source_id, context=reach, top_k=1, **given)
        return [each.source_id for each in match.before], [each.source_id for each in match.after]


@pytest.fixture(scope="package")
def shared_home(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("teams"), milvus_uri, embed_model="fake-512")
    yield home
    home.close()


@pytest.fixture
def new_team(shared_home):
    return lambda: Team(shared_home)


@pytest.fixture
def team(new_team):
    return new_team()
