import pytest

from tests.support.events import channel, doc, message
from tests.support.home import Home
from tests.support.serving import served
from tests.web.client import Api


@pytest.fixture(scope="module")
def api(tmp_path_factory, milvus_uri):
    """On a real port, at `api.url`."""
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri)
    home.ingest(
        channel("created", "c1", name="ops"),
        channel("created", "c9", private=True),
        channel("member.added", "c9", user_id="ada"),
        message("ask", "what is the code of the gate?", channel_id="c1", author_name="Birch"),
        message("answer", "4471, then the hash key", at=60, channel_id="c1", author_name="Alder", user_id="alder"),
        message("board", "we are selling the north field", channel_id="c9"),
        doc("guide", "Keep apples at 2 °C.", title="Guide", url="https://wiki.test/guide", metadata={"rev": 3}),
        doc("links", "Zymurgy is explained at https://wiki.test/guide", tags=["cider"]),
    )
    served_api = Api(home)
    with served(served_api.app) as served_api.url:
        yield served_api
    home.close()
