"""Text in pictures, by Tesseract."""

import collections
import functools
import io
import math
import os
import re
import statistics
import subprocess

from PIL import Image

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.hyphens import BREAK, mended
from rag_ingest_dagster.text.extraction.versions import lacking_ocr_languages

_MAX_PIXELS = 36_000_000
"""Larger pictures are scaled down to this, which is A2 at 300 dots an inch."""
_MAX_SIDE = 32_000
"""Tesseract's own limit."""

_BYTES_PER_PIXEL = 4
_AS_IT_LIES, _FIND_ORIENTATION = "3", "1"
_DOUBTFUL = 65
_NOISE = 40

Word = tuple[str, float]
"""Its text, after the space or line break before it, and Tesseract's confidence out of 100."""


def check_pixels(size: tuple[int, int], job: Job) -> None:
    job.check_unpacked(size[0] * size[1] * _BYTES_PER_PIXEL, "bytes of pixels")


def fitting_scale(size: tuple[float, float], wanted: float) -> float:
    """A huge picture takes too much memory."""
    return min(wanted, math.sqrt(_MAX_PIXELS / math.prod(size)), _MAX_SIDE / max(size))


def recognize(image: Image.Image, job: Job, page: int | None) -> list[Block]:
    """`image` is greyscale."""
    if len(set(image.getextrema())) == 1:
        return []
    _check_languages(job.ocr_languages)
    picture = io.BytesIO()
    image.save(picture, "PPM")
    paragraphs = _tesseract(picture.getvalue(), job, _AS_IT_LIES)
    # Finding the orientation takes about as long again, so it is kept for pages that read badly.
    if paragraphs and _confidence(*paragraphs) < _DOUBTFUL and not lacking_ocr_languages(["osd"]):
        turned = _tesseract(picture.getvalue(), job, _FIND_ORIENTATION)
        paragraphs = max(paragraphs, turned, key=lambda reading: _confidence(*reading))
    texts = ("".join(text for text, _ in words) for words in paragraphs if _confidence(words) >= _NOISE)
    return mended([Block(_unwrapped(text), page=page) for text in texts if any(map(str.isalnum, text))])


@functools.cache
def _check_languages(languages: tuple[str, ...]) -> None:
    """Only a success is remembered, since this process may well be the one that gets the retry."""
    if (missing := lacking_ocr_languages(languages)) is None:
        raise TerminalError("it needs OCR, and Tesseract is missing; install tesseract-ocr, then retry")
    if missing:
        raise TerminalError(
            f"it needs OCR, and Tesseract lacks {', '.join(missing)}; "
            f"install tesseract-ocr-{missing[0]} or change RAG_OCR_LANGUAGES, then retry"
        )


def _tesseract(picture: bytes, job: Job, mode: str) -> list[list[Word]]:
    # The first language that reads a word well enough wins, and English reads Spanish without its accents.
    languages = "+".join(sorted(job.ocr_languages, key=lambda name: name == "eng")) or "eng"
    result = subprocess.run(
        ["tesseract", "stdin", "stdout", "-l", languages, "--psm", mode, "-c", "tessedit_create_tsv=1"],
        input=picture,
        capture_output=True,
        # Its threads spin while they wait, which on a busy machine is many times slower than one thread.
        env={**os.environ, "OMP_THREAD_LIMIT": "1"},
        check=False,
    )
    if result.returncode:
        raise TerminalError(f"Tesseract failed on it (exit status {result.returncode}); retry, or scan it again")
    paragraphs: dict[tuple[str, str], list[Word]] = collections.defaultdict(list)
    for row in result.stdout.decode().split("\n")[1:-1]:
        _, _, block, paragraph, _, position, *_, confidence, text = row.split("\t")
        if text.strip():
            paragraphs[block, paragraph].append((("\n" if position == "1" else " ") + text, float(confidence)))
    return list(paragraphs.values())


def _confidence(*paragraphs: list[Word]) -> float:
    return statistics.fmean([confidence for words in paragraphs for _, confidence in words] or [0])


def _unwrapped(text: str) -> str:
    return " ".join(re.sub(r"(?<=\w)-\n(?=\w)", BREAK, text).split())
