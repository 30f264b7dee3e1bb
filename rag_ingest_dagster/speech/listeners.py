"""What hears a window of speech: Whisper on this machine, or an OpenAI-style endpoint."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rag_ingest_dagster.domain.errors import SetupError, SuspectInputError, TransientError
from rag_ingest_dagster.embedding.cache import prepared_folder
from rag_ingest_dagster.embedding.remote import FOR_INGEST, Form, RefusedError, Remote
from rag_ingest_dagster.hardware import has_cuda, usable_cores
from rag_ingest_dagster.settings import MIB, Settings, revealed

if TYPE_CHECKING:
    from rag_ingest_dagster.speech.sound import Window

_MOST_THREADS = 8
_CUDA_BYTES = 4096 * MIB
# Whisper may get stuck on a phrase, and its text then compresses this well. It tries again at the next temperature.
_STUCK_RATIO, _TEMPERATURES = 6, (0, 0.5)
_TRAILING_SECONDS = 1
_ADVICE = "check that it ends in /v1, and that RAG_SPEECH_MODEL is one of its models"


class Said(NamedTuple):
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class LocalWhisper:
    folder: Path
    threads: int
    on_gpu: bool

    @property
    def memory(self) -> int:
        """What the model takes, which is not the recording's doing."""
        return 2 * (self.folder / "model.bin").stat().st_size + _CUDA_BYTES * self.on_gpu

    def hear(self, window: "Window") -> Iterator[Said]:
        """With times in the window's speech."""
        segments, _ = _loaded(self).transcribe(
            window.speech,
            # `multilingual` detects it all the same. Given none, the library would encode the window twice.
            language="en",
            multilingual=True,
            beam_size=1,
            best_of=1,
            temperature=_TEMPERATURES,
            compression_ratio_threshold=_STUCK_RATIO,
            log_prob_threshold=None,
            no_speech_threshold=None,
            condition_on_previous_text=False,
        )
        for segment in segments:
            if not _is_noise(vars(segment)):
                yield Said(segment.start, segment.end, segment.text)
            if segment.end > window.seconds - _TRAILING_SECONDS and segment.text.endswith((".", "?", "!")):
                # The library would go on to the last moment of silence, at the cost of a whole window.
                return


@lru_cache(maxsize=1)
def _loaded(whisper: LocalWhisper) -> Any:
    import numpy as np
    from faster_whisper import WhisperModel

    if whisper.on_gpu:
        # The runtime finds out only at its first use that the CUDA libraries are missing, or the GPU is full.
        with suppress(RuntimeError, ValueError):
            model = WhisperModel(str(whisper.folder), "cuda", compute_type="auto")
            model.detect_language(np.zeros(1600, np.float32))
            return model
    try:
        return WhisperModel(str(whisper.folder), "cpu", compute_type="int8", cpu_threads=whisper.threads)
    except (RuntimeError, ValueError, OSError):
        raise SetupError(f"cannot load the speech model; delete {whisper.folder} to have it prepared again") from None


def _is_noise(segment: dict[str, Any]) -> bool:
    """Whisper doubts both that anybody speaks and what they say, or it only repeats itself."""
    doubted = (segment.get("no_speech_prob") or 0) > 0.6 and (segment.get("avg_logprob") or 0) < -1
    return doubted or (segment.get("compression_ratio") or 0) > _STUCK_RATIO


@dataclass(frozen=True)
class Endpoint:
    """It gets one window at a time, so no limit on a file's size is met, and a kill loses little."""

    url: str = field(repr=False)
    key: str | None = field(repr=False)
    model: str
    memory = 0

    def hear(self, window: "Window") -> Iterator[Said]:
        answer = self._ask(window.as_wav())
        segments = answer.get("segments") or [{"start": 0, "end": window.seconds, "text": answer["text"]}]
        return (Said(each["start"], each["end"], each["text"]) for each in segments if not _is_noise(each))

    def _ask(self, wav: bytes) -> dict[str, Any]:
        remote = _remote(self)
        path = f"{remote.url.path.rstrip('/').removesuffix('/audio/transcriptions')}/audio/transcriptions"
        # Some models give no times, and refuse the format that has them.
        for wanted in ("verbose_json", "json"):
            form = Form({"model": self.model, "response_format": wanted}, {"file": ("speech.wav", wav, "audio/wav")})
            with suppress(RefusedError):
                try:
                    response = remote.post(path, form, FOR_INGEST)
                except SuspectInputError as error:
                    # Every window is a plain WAV of ours, so no recording is to blame.
                    raise TransientError(str(error)) from None
                with suppress(ValueError, TypeError, KeyError):
                    if response.is_success and isinstance(response.json()["text"], str):
                        return dict(response.json())
                raise SetupError(f"RAG_SPEECH_URL gives no transcript (HTTP {response.status_code}); {_ADVICE}")
        raise SetupError(f"RAG_SPEECH_URL refuses the request; {_ADVICE}")


@lru_cache(maxsize=1)
def _remote(endpoint: Endpoint) -> Remote:
    return Remote("RAG_SPEECH", endpoint.url, endpoint.key, None, concurrency=1)


def listener_for(settings: Settings, *, public: bool) -> LocalWhisper | Endpoint:
    """A local model's first use on a machine downloads and converts it."""
    url = revealed(settings.speech_url)
    if url and (public or settings.speech_non_public):
        return Endpoint(url, revealed(settings.speech_api_key), settings.speech_model)
    folder = prepared_folder(
        settings.cache_dir, settings.speech_local_model if url else settings.speech_model, "speech"
    )
    return LocalWhisper(folder, settings.embed_threads or min(usable_cores(), _MOST_THREADS), has_cuda())
