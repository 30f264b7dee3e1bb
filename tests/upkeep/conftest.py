import pytest

from tests.support.home import Home


@pytest.fixture
def embedded_home(tmp_path):
    """With a Milvus of its own, so that its files are under the home too."""
    home = Home(tmp_path / "embedded", None)
    yield home
    home.close()
