import pytest

from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
from rag_ingest_dagster.text.extraction.registry import Extractor


@pytest.fixture(scope="session")
def stock_pool():
    with ExtractionPool(Extractor(), load_settings(_env_file=None)) as pool:
        yield pool


@pytest.fixture
def make_pool(make_settings):
    pools = []

    def make(extractor=None, **settings):
        pools.append(ExtractionPool(extractor or Extractor(), make_settings(**settings)))
        return pools[-1]

    yield make
    for pool in pools:
        pool.close()


@pytest.fixture
def extract(stock_pool, tmp_path):
    """Reads a file as the pipeline does: from a copy without a name of its own."""

    def run(name, content, pool=stock_pool, progress=lambda share: None):
        path = tmp_path / "download"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return pool.extract(path, Extractor().content_type(name, None, path), progress)

    return run


@pytest.fixture
def texts(extract):
    return lambda *arguments, **options: [block.text for block in extract(*arguments, **options).blocks]
