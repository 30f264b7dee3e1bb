"""Recordings for tests: synthesized speech in any container, and an endpoint that stands in for Whisper."""

import email
import io
import subprocess
import wave
from contextlib import contextmanager
from functools import cache

import av
import numpy as np

from tests.support.webhook import listening

RATE = 22_050
SMALLEST = "openai/whisper-tiny"
CONTAINERS = {
    "ogg": ("ogg", "libopus"),
    "mp3": ("mp3", "mp3"),
    "m4a": ("ipod", "aac"),
    "wav": ("wav", "pcm_s16le"),
    "flac": ("flac", "flac"),
    "mp4": ("mp4", "aac"),
    "webm": ("webm", "libopus"),
    "mov": ("mov", "aac"),
}
_PICTURES = {"mp4": "mpeg4", "mov": "mpeg4", "webm": "libvpx"}


@cache
def spoken(text, voice="en-us"):
    command = ["espeak-ng", "-v", voice, "-s", "140", "--stdout", "--stdin"]
    wav = subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
    return np.frombuffer(wav[44:], "<i2")


def silence(seconds):
    return np.zeros(int(seconds * RATE), "<i2")


def music(seconds):
    """Plucked chords."""
    time = np.arange(int(seconds * RATE)) / RATE
    pitch = 220 * 2 ** (np.array([0, 5, 7, 3])[(time * 2).astype(int) % 4] / 12)
    chord = sum(np.sin(2 * np.pi * pitch * ratio * time) for ratio in (1, 1.25, 1.5, 2))
    return (chord * np.exp(-4 * (time % 0.5)) * 6000).astype("<i2")


def recording(*parts, kind="wav", **options):
    """A file's bytes. Of a video's kind, it has a picture too; of no parts, only that."""
    file, (form, codec) = io.BytesIO(), CONTAINERS[kind]
    with av.open(file, "w", form, options=options) as container:
        picture = container.add_stream(_PICTURES[kind], 1, width=32, height=32) if kind in _PICTURES else None
        sound = container.add_stream(codec, 16_000, layout="mono") if parts else None
        if picture:
            container.mux(picture.encode(av.VideoFrame(32, 32, "yuv420p")) + picture.encode(None))
        if sound:
            frame = av.AudioFrame.from_ndarray(np.concatenate(parts)[None], "s16", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux(sound.encode(frame) + sound.encode(None))
    return file.getvalue()


def _form(headers, body):
    message = email.message_from_bytes(f"Content-Type: {headers['Content-Type']}\n\n".encode() + body)
    form = {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in message.get_payload()
    }
    with wave.open(io.BytesIO(form.pop("file"))) as sound:
        seconds = sound.getnframes() / sound.getframerate()
    return {name: value.decode() for name, value in form.items()} | {
        "seconds": seconds,
        "key": headers["Authorization"],
    }


@contextmanager
def speech_endpoint(hear=lambda request: "The press is mended."):
    """Gives its base address, and the requests. `hear` gives the text of each, or a status."""

    def answer(request):
        if isinstance(text := hear(request), int):
            return text, {}
        segments = [{"start": 0, "end": request["seconds"], "text": text}]
        return 200, {"text": text} | ({"segments": segments} if request["response_format"] == "verbose_json" else {})

    with listening(answer, _form) as (url, requests):
        yield f"{url}/v1", requests
