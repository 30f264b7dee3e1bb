import json
from contextlib import suppress

import pytest

from rag_ingest_dagster.sources import event_files
from rag_ingest_dagster.sources.event_files import read_event_file

EVENTS = [{"n": n, "payload": {"text": 'Груші 🍐 "}], {\\', "files": [{"id": 1}, {"id": []}]}} for n in range(3)]
FORMS = {
    "lines": "\n".join(json.dumps(each, ensure_ascii=False) for each in EVENTS),
    "array": json.dumps(EVENTS, ensure_ascii=False),
    "array, an event a line": "[\n" + ",\n".join(json.dumps(each, ensure_ascii=False) for each in EVENTS) + "\n]\n",
    "array, indented": json.dumps(EVENTS, indent=2, ensure_ascii=False),
    "array, not indented": json.dumps(EVENTS, indent=0, ensure_ascii=False),
    "indented": "\n".join(json.dumps(each, indent="\t", ensure_ascii=False) for each in EVENTS),
}


def read(tmp_path, data):
    """The events that can be understood, and the bytes of the rest."""
    (tmp_path / "events").write_bytes(data)
    raws, good, bad = list(read_event_file(tmp_path / "events", "edition")), [], []
    for raw in raws:
        with suppress(ValueError):
            good.append(json.loads(raw.body.decode()))
            continue
        bad.append(raw.body)
    assert len({raw.place for raw in raws}) == len(raws)
    return good, bad


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(tmp_path, monkeypatch, form):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"):
        for piece, ending in ((1, "\n"), (7, "\r\n"), (4096, "\r")):
            monkeypatch.setattr(event_files, "_PIECE", piece, raising=False)
            assert read(tmp_path, FORMS[form].replace("\n", ending).encode(encoding)) == (EVENTS, [])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("flaw", [b'"n": 1 1', b'"n": \xff', b'"n": {"open": 1'])
def test_a_broken_event_hurts_only_itself(tmp_path, form, flaw):
    good, [bad] = read(tmp_path, FORMS[form].encode().replace(b'"n": 1', flaw))
    assert (good, flaw in bad) == ([EVENTS[0], EVENTS[2]], True)


def test_an_event_that_is_cut_short_ends_at_the_next_ones_line(tmp_path):
    assert read(tmp_path, b'[\n{"a": [{"b": "cut\n{"a": 2},\n{"a": 3') == (
        [{"a": 2}],
        [b'{"a": [{"b": "cut', b'{"a": 3'],
    )
    assert read(tmp_path, b'[{"a": 1}, 7, "x", {"a": 2}]')[0] == [{"a": 1}, 7, "x", {"a": 2}]
    assert read(tmp_path, b"[ ]\n") == ([], [])
