"""EPUB books: the chapters in reading order, each read as a web page."""

import posixpath
import zipfile
from pathlib import Path
from urllib.parse import unquote

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job, encrypted
from rag_ingest_dagster.text.extraction.readers import html
from rag_ingest_dagster.text.extraction.readers.decoding import decode
from rag_ingest_dagster.text.extraction.readers.packages import open_package, parse_xml

_ENCRYPTION = "META-INF/encryption.xml"


def read(path: Path, job: Job) -> Extraction:
    with open_package(path, job) as archive:
        location = parse_xml(archive.read("META-INF/container.xml")).find(".//{*}rootfile").get("full-path")
        package = parse_xml(archive.read(location))
        files = {
            item.get("id"): posixpath.normpath(posixpath.join(posixpath.dirname(location), unquote(item.get("href"))))
            for item in package.iter("{*}item")
            if "html" in item.get("media-type", "html")
        }
        spine = (reference.get("idref") for reference in package.iter("{*}itemref"))
        chapters = list(dict.fromkeys(files[name] for name in spine if name in files))
        # Many free books have obfuscated fonts, which are listed as encrypted too.
        if _encrypted_files(archive).intersection(chapters):
            raise encrypted()
        sheets = (archive.read(name) for name in archive.NameToInfo if name.lower().endswith(".css"))
        css = b"\n".join(sheets).decode("latin-1")
        blocks: list[Block] = []
        for number, chapter in enumerate(chapters, 1):
            blocks += html.read_text(decode(archive.read(chapter)), css).blocks
            job.progress(number / len(chapters))
    return Extraction(tuple(blocks), package.findtext(".//{*}title"))


def _encrypted_files(archive: zipfile.ZipFile) -> set[str]:
    if _ENCRYPTION not in archive.NameToInfo:
        return set()
    return {
        unquote(cipher.get("URI", "")) for cipher in parse_xml(archive.read(_ENCRYPTION)).iter("{*}CipherReference")
    }
