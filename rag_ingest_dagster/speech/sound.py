"""A recording's length, and its speech in windows that Whisper can take. It runs in a reader's child process."""

import io
import wave
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from faster_whisper.vad import SpeechTimestampsMap, VadOptions, get_speech_timestamps
from numpy.typing import NDArray

from rag_ingest_dagster.domain.errors import SkipError
from rag_ingest_dagster.domain.media import SkipReason

RATE = 16_000
Samples = NDArray[np.float32]

_WINDOW = 30 * RATE
_SHORTEST_WINDOW = 10 * RATE
# FFmpeg also knows playlists, which would have it open other files and addresses.
_ONLY_RECORDINGS = {"format_whitelist": "ogg,mp3,aac,mov,wav,flac,matroska,amr", "protocol_whitelist": "file"}
_VOICES = VadOptions(min_speech_duration_ms=200, min_silence_duration_ms=1000, speech_pad_ms=400)
_BREATHS = VadOptions(min_silence_duration_ms=100, speech_pad_ms=100)


@dataclass(frozen=True)
class Window:
    """At most 30 seconds of a recording."""

    start: float
    end: float
    speech: Samples
    """Without what lies between the voices, in which Whisper would hear words."""
    is_last: bool
    _times: SpeechTimestampsMap

    @property
    def seconds(self) -> float:
        """Of speech."""
        return len(self.speech) / RATE

    def time_of(self, seconds_of_speech: float, *, is_end: bool = False) -> float:
        return min(self.start + self._times.get_original_time(seconds_of_speech, is_end=is_end), self.end)

    def as_wav(self) -> bytes:
        with io.BytesIO() as file:
            with wave.open(file, "wb") as sound:
                sound.setparams((1, 2, RATE, 0, "NONE", ""))
                sound.writeframes((self.speech.clip(-1, 1) * 32767).astype("<i2").tobytes())
            return file.getvalue()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    """The container, and the sound that a player would choose."""
    with av.open(str(path), container_options=_ONLY_RECORDINGS, metadata_errors="ignore") as container:
        if not (stream := container.streams.best("audio")):
            raise SkipError(SkipReason.EMPTY_TEXT)
        yield container, stream


def length(path: Path) -> float:
    """In seconds, without decoding it. What a browser records does not state its length."""
    with _opened(path) as (container, stream):
        if container.duration:
            return float(container.duration / av.time_base)
        times = (packet.pts for packet in container.demux(stream) if packet.pts is not None)
        return float((max(times, default=0) - (stream.start_time or 0)) * stream.time_base)


def _decoded(path: Path) -> Iterator[Samples]:
    with _opened(path) as (container, stream):
        resampler, form, damage, sound = None, None, None, False
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.error.InvalidDataError as error:
                # A player passes over a damaged moment too.
                damage = error
                continue
            for frame in frames:
                # Recordings that were joined may differ in these.
                if form != (form := (frame.format.name, frame.layout.name, frame.sample_rate)) or not resampler:
                    resampler = av.AudioResampler("flt", "mono", RATE, frame_size=RATE // 10)
                sound = True
                yield from (each.to_ndarray()[0] for each in resampler.resample(frame))
        if damage and not sound:
            raise damage
        yield from (each.to_ndarray()[0] for each in (resampler.resample(None) if resampler else ()))


def windows(path: Path, since: float = 0) -> Iterator[Window]:
    """They adjoin, and end in pauses. Only one is in memory."""
    start, held, count = round(since * RATE), list[Samples](), -round(since * RATE)
    for samples in _decoded(path):
        count += len(samples)
        if count > 0:
            held.append(samples[-count:])
        while count > _WINDOW:
            sound = np.concatenate(held)
            cut = _last_pause(sound[:_WINDOW])
            yield _window(sound[:cut], start, is_last=False)
            start, held, count = start + cut, [sound[cut:]], count - cut
    if held:
        yield _window(np.concatenate(held), start, is_last=True)


def _last_pause(sound: Samples) -> int:
    voices = get_speech_timestamps(sound, _BREATHS)
    if not voices or voices[-1]["end"] < len(sound):
        return len(sound)
    return int(voices[-1]["start"]) if voices[-1]["start"] >= _SHORTEST_WINDOW else len(sound)


def _window(sound: Samples, start: int, *, is_last: bool) -> Window:
    voices = get_speech_timestamps(sound, _VOICES)
    speech = np.concatenate([sound[:0], *(sound[each["start"] : each["end"]] for each in voices)])
    return Window(start / RATE, (start + len(sound)) / RATE, speech, is_last, SpeechTimestampsMap(voices, RATE))
