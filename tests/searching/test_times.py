"""`since` and `until`."""

from datetime import date

import pytest

from tests.support.events import doc, edit, message

DAY = 86_400


@pytest.mark.parametrize("mode", ["hybrid", "keyword"])
def test_a_message_is_of_the_time_it_was_sent_and_a_doc_of_its_last_version(team, mode):
    team.ingest(
        *(message("m", "pear"), edit("m", "a pear", at=3 * DAY)),
        *(doc("d", "pear"), doc("d", "a pear", at=3 * DAY)),
    )
    assert team.ids("pear", mode=mode, until="2026-03-03T00:00:00Z") == ["m"]
    assert team.ids("pear", mode=mode, since="2026-03-04") == ["d"]


@pytest.mark.parametrize("day", ["2026-03-02", " 20260302", date(2026, 3, 2)])
def test_the_same_date_in_both_is_that_day(team, day):
    times = {"before": -9 * 3600 - 1, "first": -9 * 3600, "last": 15 * 3600 - 0.000001, "after": 15 * 3600}
    team.ingest(*(message(name, "pear", at=at, channel_id="c") for name, at in times.items()))
    assert set(team.ids("pear", since=day, until=day)) == {"first", "last"}
    assert team.ids("pear", since=day, until="2026-03-02T00:00:00Z") == ["first"]
    assert len(team.ids("pear", until="9999-12-31")) == 4
