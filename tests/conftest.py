import gc
import os

import pytest

from rag_ingest_dagster.settings import TELEMETRY_OFF, load_settings

os.environ.update(TELEMETRY_OFF)
# A developer's own settings must never point a test at their services.
for _name in [name for name in os.environ if name.startswith("RAG_") and name != "RAG_CACHE_DIR"]:
    del os.environ[_name]
# Only the tests of recordings name a model, so that no other test downloads one.
os.environ["RAG_SPEECH_MODEL"] = "off"

pytest_plugins = ["tests.support.servers", "tests.support.milvus", "tests.support.home", "tests.support.matrix"]


def pytest_collection_finish():
    """Going over the imported modules again and again took a tenth of the tests' time."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def make_settings(tmp_path):
    """Settings for a home of this test's own."""
    return lambda **overrides: load_settings(**{"home": tmp_path / "home", "_env_file": None, **overrides})


@pytest.fixture
def settings(make_settings):
    return make_settings()
