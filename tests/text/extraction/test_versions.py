import ast
from pathlib import Path

import pytest

from rag_ingest_dagster.text.extraction import formats
from rag_ingest_dagster.text.extraction.versions import part_version, parts_of

READERS = Path(formats.__file__).parent / "readers"


def imported(module):
    for node in ast.walk(ast.parse((READERS / f"{module}.py").read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.endswith("extraction.readers"):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom) and "extraction.readers." in node.module:
            yield node.module.rpartition(".")[2]


@pytest.mark.parametrize("reader", sorted({known.reader for known in formats.FORMATS.values()} - {formats.RECORDING}))
def test_a_version_covers_every_module_that_its_reader_imports(reader):
    """Or a fix to one of them would stay hidden behind cached text."""
    named = parts_of(reader, with_pictures=True)
    ours = [module for module in named if (READERS / f"{module}.py").exists()]
    assert {each for module in ours for each in imported(module)} <= set(named)
    assert all(map(part_version, named))


def test_a_version_covers_libraries_and_ocr_only_where_it_is_used():
    assert parts_of("plain", with_pictures=True) == ["chardet", "decoding", "embedded", "markdown", "plain"]
    without, with_ocr = (set(parts_of("docx", with_pictures=wanted)) for wanted in (False, True))
    assert {"lxml", "unstructured", "python-docx"} <= without
    assert {"tesseract", "pillow", "pyspellchecker"} <= with_ocr - without
