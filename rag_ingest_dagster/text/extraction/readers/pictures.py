"""Text in the pictures inside a document, by OCR. Used only with RAG_OCR_PICTURES."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator

from PIL import Image

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers.image import grey, opened, scaled
from rag_ingest_dagster.text.extraction.readers.ocr import check_pixels, recognize
from rag_ingest_dagster.text.extraction.readers.packages import RELATION, Node, related_parts

_MIN_SHORT_SIDE, _MIN_LONG_SIDE = 12, 64
"""In pixels. Anything smaller is a rule, a bullet or an icon."""
_MIN_LETTERS = 3
"""OCR finds a stray letter or two in any photograph."""


class Pictures:
    """Of one document. A picture that comes again, such as a logo, is read only the first time."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._seen: set[bytes] = set()

    def in_part(
        self, archive: zipfile.ZipFile, name: str, root: Node, page: int | None
    ) -> Iterator[tuple[Node, list[Block]]]:
        """The pictures of a Word or PowerPoint part, each with its text."""
        parts = related_parts(archive, name)
        for node in list(root.iter("{*}blip", "{urn:schemas-microsoft-com:vml}imagedata")):
            if part := parts.get(node.get(f"{RELATION}embed") or node.get(f"{RELATION}id")):
                yield node, self._read(archive.read(part), page)

    def _read(self, data: bytes, page: int | None) -> list[Block]:
        try:
            image = opened(io.BytesIO(data))
        except (OSError, ValueError):
            # A vector drawing, or a damaged picture, which is no reason to lose the document.
            return []
        with image:
            return self.read_drawn(data, image.size, lambda: image, page)

    def read_drawn(
        self, data: bytes, size: tuple[int, int], draw: Callable[[], Image.Image], page: int | None
    ) -> list[Block]:
        """`data` only tells one picture from another."""
        identity = hashlib.sha256(data).digest()
        if identity in self._seen or min(size) < _MIN_SHORT_SIDE or max(size) < _MIN_LONG_SIDE:
            return []
        self._seen.add(identity)
        check_pixels(size, self._job)
        try:
            image = scaled(grey(draw()))
        except (OSError, ValueError, SyntaxError):
            # Pillow's ways to say that it is damaged.
            return []
        blocks = recognize(image, self._job, page)
        # A document of many pictures must not seem to have stalled.
        self._job.progress(0)
        return [block for block in blocks if sum(map(str.isalnum, block.text)) >= _MIN_LETTERS]
