"""From a recording's bytes to its timed text, with the smallest Whisper or with an endpoint."""

import tracemalloc

import pytest

from rag_ingest_dagster.domain.errors import SetupError, SkipError, TerminalError
from rag_ingest_dagster.speech import sound
from rag_ingest_dagster.speech.listeners import listener_for
from rag_ingest_dagster.speech.transcription import Heard, Transcriber, measure
from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.registry import Extractor
from tests.support.recordings import CONTAINERS, RATE, SMALLEST, music, recording, silence, speech_endpoint, spoken

KEYS = "Please bring the keys for the cold room."


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file").write_bytes(data)
        return tmp_path / "file"

    return save


@pytest.fixture
def hear(saved, make_settings):
    def run(data, max_seconds=3600, **settings):
        listener = listener_for(make_settings(**{"embed_threads": 1, "speech_model": SMALLEST} | settings), public=True)
        text = Transcriber(listener, 1, max_seconds, Heard())(saved(data), Job(0, 0, 0, (), lambda share: None))
        return [(times.text, words.text) for times, words in zip(text.blocks[::2], text.blocks[1::2], strict=True)]

    return run


@pytest.mark.parametrize("kind", CONTAINERS)
def test_each_container_is_known_with_or_without_a_name_and_gives_its_speech(saved, kind):
    path, extractor = saved(recording(silence(2), spoken(KEYS), kind=kind)), Extractor()
    assert all(extractor.transcribes(extractor.content_type(name, None, path)) for name in (f"a.{kind}", "download"))
    assert sound.length(path) == pytest.approx(2 + len(spoken(KEYS)) / RATE, abs=0.3)
    (window,) = sound.windows(path)
    assert (window.time_of(0), window.seconds) == pytest.approx((1.6, len(spoken(KEYS)) / RATE), abs=0.7)


def test_a_browser_s_recording_has_a_length_though_it_states_none(saved):
    assert sound.length(saved(recording(silence(5), kind="webm", live="1"))) == pytest.approx(5, abs=0.2)


@pytest.mark.slow
def test_whisper_detects_each_language_and_cites_the_time(hear):
    spanish = spoken("La reunión será en el centro de la ciudad.", "es")
    english, other = hear(recording(music(8), silence(2), spoken(KEYS), silence(30), spanish, kind="ogg"))
    assert (english[0][:7], "bring the keys" in english[1]) == ("00:00:0", True)
    assert (other[0][:7], "la ciudad" in other[1].lower()) == ("00:00:4", True)


def test_silence_and_music_reach_no_model(hear):
    with speech_endpoint() as (url, requests):
        assert hear(recording(silence(5), music(35)), speech_url=url) == requests == []


@pytest.mark.slow
def test_windows_end_in_pauses_and_memory_does_not_grow(saved):
    def peak(minutes):
        path = saved(recording(*[spoken(KEYS), silence(0.7)] * 2, *[silence(60)] * minutes))
        tracemalloc.start()
        try:
            assert sum(each.end - each.start for each in sound.windows(path)) == pytest.approx(
                sound.length(path), abs=0.1
            )
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) < 1.2 * peak(1) + 2**20
    path, turn = saved(recording(*[spoken(KEYS), silence(1.5)] * 10)), len(spoken(KEYS)) / RATE + 1.5
    first, second = sound.windows(path)
    assert not 0.2 < first.end % turn < turn - 1.9
    (resumed,) = sound.windows(path, first.end)
    assert (resumed.start, resumed.speech.tolist()) == (second.start, second.speech.tolist())


def test_sentences_get_times_of_their_own_and_notes_on_noise_go(hear):
    def without_times(request):
        return 400 if request["response_format"] != "json" else " One is red. [Music] Two is tan. Six is ash. ♪"

    with speech_endpoint(without_times) as (url, requests):
        passages = hear(recording(*[spoken(KEYS)] * 8), speech_url=url, speech_model="whisper-1", speech_api_key="k")
    assert [(times[:7], words) for times, words in passages] == [
        ("00:00:0", "One is red. Two is tan."),
        ("00:00:1", "Six is ash."),
    ]
    assert {(each["model"], each["key"]) for each in requests} == {("whisper-1", "Bearer k")}


def test_a_recording_that_understates_its_length_is_stopped_at_the_limit(hear):
    with pytest.raises(SkipError, match="too-large"):
        hear(recording(silence(40)), max_seconds=20, speech_url="http://127.0.0.1:1/v1")


@pytest.mark.parametrize(("status", "setting"), [(401, "RAG_SPEECH_API_KEY"), (404, "/v1"), (400, "RAG_SPEECH_MODEL")])
def test_an_endpoint_s_refusal_is_no_fault_of_the_recording(hear, status, setting):
    with speech_endpoint(lambda request: status) as (url, _), pytest.raises(SetupError, match=setting):
        hear(recording(spoken(KEYS)), speech_url=url)


def test_damage_a_playlist_and_a_film_without_sound(saved, settings, tmp_path):
    (tmp_path / "other.wav").write_bytes(recording(spoken(KEYS)))
    with ExtractionPool(Extractor(), settings) as pool:
        for data in (b"ID3\x04\0\0" + bytes(99), b"ffconcat version 1.0\nfile other.wav\nduration 3\n"):
            with pytest.raises(TerminalError, match="corrupt"):
                pool.run(measure, saved(data), lambda share: None)
        with pytest.raises(SkipError, match="empty-text"):
            pool.run(measure, saved(recording(kind="mp4")), lambda share: None)
