import pytest

from tests.chaos.run import DISTURBANCES, run_chaos


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_each_disturbance_twice_changes_no_outcome(tmp_path):
    report = run_chaos(tmp_path, events=700, kills=2 * len(DISTURBANCES), seed=7)

    assert report.kills == dict.fromkeys(DISTURBANCES, 2)
    assert report.compared["restored backups"] == 2
    assert report.differences == []
