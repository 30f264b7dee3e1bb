import itertools

import pytest

from rag_ingest_dagster.searching import guarded
from rag_ingest_dagster.searching.requests import OPTIONS, read_filters
from tests.support.fakes import FakeReranker
from tests.support.home import Home
from tests.support.recipes import with_first_recipe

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
def homes(tmp_path_factory, milvus_uri):
    made = {
        name: Home(tmp_path_factory.mktemp(name), milvus_uri, embed_model="fake-512") for name in ("first", "today")
    }
    with_first_recipe(made["first"])
    yield made
    for home in made.values():
        home.close()


@pytest.fixture
def new_team(homes):
    return lambda recipe="today": Team(homes[recipe])


@pytest.fixture
def team(new_team):
    return new_team()
