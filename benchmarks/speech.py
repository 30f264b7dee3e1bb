"""Transcribes clips whose words are known, beside plain transformers, and a long recording while chat goes on."""

import os
import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from random import Random

import httpx
import numpy as np
from faster_whisper import decode_audio

from benchmarks import traffic
from benchmarks.bench import QUICK, Bench
from benchmarks.dev import wait
from benchmarks.tables import Figures, table, verdicts
from benchmarks.timing import timed
from rag_ingest_dagster.hardware import usable_cores
from rag_ingest_dagster.settings import Settings, load_settings
from rag_ingest_dagster.speech import sound
from rag_ingest_dagster.speech.listeners import listener_for
from rag_ingest_dagster.speech.transcription import Heard, Transcriber
from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
from rag_ingest_dagster.text.extraction.registry import Extractor
from tests.support.recordings import RATE, recording, silence, spoken

_LEAST_SHARE, _LEAST_RATIO, _CITED_WITHIN, _CHAT_SECONDS = 0.9, 2, 15, 2
_COMPARED_CLIPS = 2
# Unless RAG_SPEECH_MODEL names another. The default one takes many minutes on a small machine.
_MODEL = "openai/whisper-base"
_SOUGHT = "The yellow submarine is parked behind the library."
_PARTS = (
    ("The sales team", "Our new manager", "The finance office", "Every driver", "The night shift", "A customer"),
    ("will review", "asked about", "has finished", "is waiting for", "wants to change"),
    ("the monthly report", "the travel budget", "the second contract", "the safety training", "the price list"),
    ("before Friday.", "this morning.", "next week."),
)


def _clips(bench: Bench) -> dict[Path, str]:
    """Each recording in FOLDER/../speech that has its words in a .txt beside it, or else one that is synthesized."""
    given = bench.given_folder.parent.glob("speech/*") if bench.given_folder else ()
    texts = {each: each.with_suffix(".txt") for each in sorted(given) if each.suffix != ".txt"}
    if not (clips := {each: text.read_text("utf-8") for each, text in texts.items() if text.exists()}):
        (bench.scratch / "synthesized.ogg").write_bytes(recording(spoken(_SOUGHT), kind="ogg"))
        clips = {bench.scratch / "synthesized.ogg": _SOUGHT}
    return dict(list(clips.items())[:1]) if bench.sizes == QUICK else clips


def _words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


def _ours(settings: Settings, clips: list[Path]) -> dict[Path, tuple[str, float]]:
    """Each one's text and seconds, in a reader's process as always. The model is loaded first, by a word."""
    listener, heard = listener_for(settings, public=True), {}
    Path("word.wav").write_bytes(recording(spoken("Good morning.")))
    with ExtractionPool(Extractor(), settings) as pool:
        for clip in (Path("word.wav"), *clips):
            reader, started = Transcriber(listener, sound.length(clip), 3600, Heard()), time.perf_counter()
            blocks = pool.run(reader, clip, lambda share: None, spare_memory=listener.memory).blocks
            heard[clip] = " ".join(each.text for each in blocks[1::2]), time.perf_counter() - started
    return heard


def _plain(model: str, clips: list[str]) -> None:
    """Prints the seconds of transformers' pipeline with one beam, as we use, once its model is loaded."""
    import torch
    from transformers import pipeline

    torch.set_num_threads(usable_cores())
    whisper = pipeline("automatic-speech-recognition", model, dtype=torch.float32, device="cpu")
    started = time.perf_counter()
    for clip in clips:
        whisper(decode_audio(clip), return_timestamps=True, generate_kwargs={"num_beams": 1})
    print(time.perf_counter() - started)


def _meeting(seconds: int) -> tuple[bytes, float]:
    """Also the time of the sentence in its middle."""
    sentences, parts, length, sought_at = [" ".join(each) for each in product(*_PARTS)], [], 0.0, 0.0
    Random(0).shuffle(sentences)
    while length < seconds:
        if is_middle := length >= seconds / 2 and not sought_at:
            sought_at = length
        parts.append(np.concatenate([spoken(_SOUGHT if is_middle else sentences.pop()), silence(0.6)]))
        length += len(parts[-1]) / RATE
    return recording(*parts, kind="ogg"), sought_at


def _beside_chat(bench: Bench) -> Figures:
    dev, (meeting, sought_at) = bench.dev, _meeting(bench.sizes.recording_seconds)
    plan = traffic.steady(bench, dev)
    with httpx.Client(base_url=dev.api_url, headers=dev.authorization, trust_env=False, timeout=60) as api:

        def seconds_to_index() -> float:
            started = time.monotonic()
            wait(
                "the recording",
                lambda: api.get("/documents/talk.ogg").json()["status"] not in ("Pending", "Processing"),
            )
            return time.monotonic() - started

        api.post("/documents", files={"file": ("talk.ogg", meeting, "audio/ogg")}).raise_for_status()
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(seconds_to_index)
            stream = traffic.watch(dev, plan, going_on=lambda: not reading.done())
        first = api.post("/rag/search_docs", json={"query": _SOUGHT}).raise_for_status().json()["matches"][0]
    clock = first["section"][:8].split(":") if first["source_id"] == "talk.ogg" else None
    off = clock and abs(sum(int(part) * unit for part, unit in zip(clock, (3600, 60, 1), strict=True)) - sought_at)
    return stream | {"length": bench.sizes.recording_seconds, "indexed_after": reading.result(), "off": off}


def measure(bench: Bench) -> Figures:
    os.environ.setdefault("RAG_SPEECH_MODEL", _MODEL)
    settings, clips = load_settings(), _clips(bench)
    heard, words = _ours(settings, list(clips)), {}
    for clip, text in clips.items():
        words[clip.name] = [(_words(text) & _words(heard[clip][0])).total(), _words(text).total()]
    # The longest, since a short one costs both a whole window.
    compared = sorted(clips, key=sound.length)[-_COMPARED_CLIPS:]
    root = {"PYTHONPATH": str(Path(__file__).parent.parent)}
    plain = timed([sys.executable, "-m", __name__, settings.speech_model, *compared], root).output.split()[-1]
    seconds = {"sound": sum(map(sound.length, compared)), "ours": sum(heard[each][1] for each in compared)}
    return _beside_chat(bench) | {"model": settings.speech_model, "words": words, "plain": float(plain), **seconds}


def report(figures: Figures) -> str:
    found, said = map(sum, zip(*figures["words"].values(), strict=True))
    ratio, off = figures["plain"] / figures["ours"], figures["off"]
    judged = verdicts(
        ("Words of the clips that were heard", f"{found / said:.1%} of {said}", "90%", found / said >= _LEAST_SHARE),
        ("Speed, against transformers", f"{ratio:.1f}×", f"{_LEAST_RATIO}×", ratio >= _LEAST_RATIO),
        (
            f"A sentence from the middle of {figures['length']} s is first, and cited to within",
            "not first" if off is None else f"{off:.0f} s",
            f"{_CITED_WITHIN} s",
            off is not None and off <= _CITED_WITHIN,
        ),
    )
    factors = [f"{figures[name] / figures['sound']:.2f}" for name in ("ours", "plain")]
    speeds = table(["", "Ours", "transformers"], [("Seconds for each second of sound", *factors)])
    closing = f"`{figures['model']}` indexed the recording in {figures['indexed_after']:.0f} s, beside these events."
    return "\n\n".join([judged, speeds, closing, traffic.report(figures, _CHAT_SECONDS)])


if __name__ == "__main__":
    _plain(sys.argv[1], sys.argv[2:])
