"""Pictures and scans, by OCR. Each page of a TIFF is read; of an animation, the first frame."""

from pathlib import Path
from typing import IO

import pi_heif
from PIL import Image, ImageOps

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.ocr import check_pixels, fitting_scale, recognize

# Pillow knows more, and for some it would start another program.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "HEIF")
_SCREEN_PIXELS = 1_500_000

pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def opened(file: Path | IO[bytes]) -> Image.Image:
    # The limit on unpacked bytes stands in for Pillow's own.
    Image.MAX_IMAGE_PIXELS = None
    return Image.open(file, formats=_FORMATS)


def read(path: Path, job: Job) -> Extraction:
    with opened(path) as image:
        # A HEIC file opens at its main picture, which need not be its first.
        frames = range(getattr(image, "n_frames", 1)) if image.format == "TIFF" else [image.tell()]
        pages = len(frames)
        job.check_pages(pages)
        for frame in frames:
            image.seek(frame)
            check_pixels(image.size, job)
        blocks: list[Block] = []
        for index, frame in enumerate(frames):
            image.seek(frame)
            blocks += recognize(scaled(grey(image)), job, index + 1 if pages > 1 else None)
            job.progress((index + 1) / pages)
    return Extraction(tuple(blocks), pages=pages if pages > 1 else None)


def grey(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Converting would clip these to white.
        return image.convert("I").point(lambda value: value / 256).convert("L")
    if not image.has_transparency_data:
        return image.convert("L")
    shades, alpha = image.convert("RGBA").convert("LA").split()
    counts = shades.histogram(alpha)
    # White letters on a transparent ground need a dark one.
    ground = 0 if not any(counts[:200]) else 255
    return Image.composite(shades, Image.new("L", image.size, ground), alpha)


def scaled(image: Image.Image) -> Image.Image:
    """Letters in a screenshot are too small for Tesseract."""
    scale = fitting_scale(image.size, 2 if image.width * image.height < _SCREEN_PIXELS else 1)
    return image.resize((max(int(image.width * scale), 1), max(int(image.height * scale), 1)), Image.Resampling.LANCZOS)
