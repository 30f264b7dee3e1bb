"""Pictures and scans, by OCR. Each page of a TIFF is read; of an animation, the first frame."""

import math
from pathlib import Path

from PIL import Image, ImageOps

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.ocr import MAX_PIXELS, MAX_SIDE, recognize

# Pillow knows more, and for some it would start another program.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_BYTES_PER_PIXEL = 4
_SCREEN_PIXELS = 1_500_000


def read(path: Path, job: Job) -> Extraction:
    # The limit on unpacked bytes stands in for Pillow's own.
    Image.MAX_IMAGE_PIXELS = None
    with Image.open(path, formats=_FORMATS) as image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        job.check_pages(pages)
        for index in range(pages):
            image.seek(index)
            job.check_unpacked(image.width * image.height * _BYTES_PER_PIXEL, "bytes of pixels")
        blocks: list[Block] = []
        for index in range(pages):
            image.seek(index)
            blocks += recognize(_scaled(_grey(image)), job, index + 1 if pages > 1 else None)
            job.progress((index + 1) / pages)
    return Extraction(tuple(blocks), pages=pages if pages > 1 else None)


def _grey(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Converting would clip these to white.
        return image.convert("I").point(lambda value: value / 256).convert("L")
    if not image.has_transparency_data:
        return image.convert("L")
    grey, alpha = image.convert("RGBA").convert("LA").split()
    counts = grey.histogram(alpha)
    # White letters on a transparent ground need a dark one.
    ground = 0 if not any(counts[:200]) else 255
    return Image.composite(grey, Image.new("L", image.size, ground), alpha)


def _scaled(image: Image.Image) -> Image.Image:
    """Letters in a screenshot are too small for Tesseract, and a huge picture takes too much memory."""
    pixels = image.width * image.height
    scale = min(2 if pixels < _SCREEN_PIXELS else 1, math.sqrt(MAX_PIXELS / pixels), MAX_SIDE / max(image.size))
    return image.resize((max(int(image.width * scale), 1), max(int(image.height * scale), 1)), Image.Resampling.LANCZOS)
