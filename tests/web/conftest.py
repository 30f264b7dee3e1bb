import pytest

from tests.support.home import Home
from tests.support.provider import provider  # noqa: F401
from tests.web.browser import browser, new_page, page, served, site  # noqa: F401
from tests.web.client import Api
from tests.web.crowd import make_crowd  # noqa: F401


@pytest.fixture
def api(home):
    return Api(home)


@pytest.fixture(scope="module")
def shared_api(tmp_path_factory, milvus_uri):
    home = Home(tmp_path_factory.mktemp("home"), milvus_uri)
    yield Api(home)
    home.close()
