import pytest

from tests.chaos.run import DISTURBANCES, run_chaos


@pytest.mark.services
@pytest.mark.timeout(1200)
def test_each_disturbance_changes_no_outcome(tmp_path):
    report = run_chaos(tmp_path, events=700, kills=len(DISTURBANCES) + 3, seed=7)

    assert set(report.kills) == set(DISTURBANCES)
    assert report.differences == []
