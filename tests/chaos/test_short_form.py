import pytest

from tests.chaos.run import VICTIMS, run_chaos


@pytest.mark.services
@pytest.mark.timeout(1200)
def test_killing_each_part_twice_changes_no_outcome(tmp_path):
    report = run_chaos(tmp_path, events=600, kills=8, seed=7)

    assert report.kills == dict.fromkeys(VICTIMS, 2)
    assert report.differences == []
