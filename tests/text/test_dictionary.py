"""A dictionary's index is made once on a machine."""

from unittest.mock import patch

from simplemma.strategies.dictionaries.stream_dictionary_factory import StreamMap

from rag_ingest_dagster.text import dictionary


def test_an_index_is_read_back_and_a_damaged_one_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(dictionary, "_folder", tmp_path)
    load = dictionary._dictionary.__wrapped__
    assert load("en")["mice"] == "mouse"
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    assert load("en")["mice"] == "mouse"
    with patch.object(StreamMap, "__init__", side_effect=AssertionError):
        assert (load("en")["mice"], load("en").get("mouseses")) == ("mouse", None)
