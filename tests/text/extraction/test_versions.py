import re
from pathlib import Path

import pytest

from rag_ingest_dagster.text.extraction import formats

READERS = Path(formats.__file__).parent / "readers"
WITHOUT_MEMBERS = {known.reader: known for known in formats.FORMATS.values() if "members" not in known.uses.split()}


def imported(module):
    source = (READERS / f"{module}.py").read_text(encoding="utf-8")
    return {a or b for a, b in re.findall(r"extraction\.readers(?:\.(\w+)| import (\w+))", source)}


@pytest.mark.parametrize("reader", WITHOUT_MEMBERS)
def test_a_version_covers_every_module_that_its_reader_imports(reader):
    """Or a fix to one of them would stay hidden behind cached text."""
    named = {reader, *WITHOUT_MEMBERS[reader].uses.split()}
    if "pictures" in named:
        named.update(formats.PICTURE_OCR.split())
    ours = {module for module in named if (READERS / f"{module}.py").exists()}
    assert set().union(*map(imported, ours)) - named == set()
