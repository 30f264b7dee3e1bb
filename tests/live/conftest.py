import pytest

from tests.support.dev import Dev


@pytest.fixture
def make_dev(tmp_path):
    made = []

    def make(**settings):
        made.append(Dev(tmp_path / f"dev{len(made)}", **settings))
        return made[-1]

    yield make
    for dev in made:
        dev.close()
