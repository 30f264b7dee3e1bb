"""Reads a folder of files and compares each with the folder's expected.json.

    python -m benchmarks.files FOLDER

expected.json maps a file's name to its `outcome` (ingested, skipped or failed), `reason`, the `phrases` that its text
must hold and those that must be `absent`. Each file is read twice: under its name, and with no name or type at all.
"""

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.extraction.isolation import ExtractionPool
from rag_ingest_dagster.text.extraction.registry import default_extractor


def differences(pool: ExtractionPool, path: Path, name: str, expected: dict[str, Any]) -> list[str]:
    outcome, reason, text = "ingested", None, ""
    try:
        extraction = pool.extract(path, default_extractor().content_type(name, None, path), lambda share: None)
        text = " ".join(word for block in extraction.blocks for word in block.text.split())
    except (SkipError, TerminalError) as error:
        outcome, reason = "skipped" if isinstance(error, SkipError) else "failed", str(error)
    if outcome != expected["outcome"] or expected.get("reason") not in (None, reason):
        return [f"{outcome} ({reason})"]
    missing = [f"lacks {phrase!r}" for phrase in expected.get("phrases", []) if phrase not in text]
    return missing + [f"has {phrase!r}" for phrase in expected.get("absent", []) if phrase in text]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (folder / "expected.json").is_file():
        parser.error(f"{folder} has no expected.json")
    files = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    right = 0
    with ExtractionPool(default_extractor(), load_settings()) as pool:
        for name, expected in files.items():
            started = time.perf_counter()
            found = differences(pool, folder / name, name, expected)
            seconds = time.perf_counter() - started
            found += [f"unnamed: {difference}" for difference in differences(pool, folder / name, "", expected)]
            right += not found
            print(f"{name:50} {seconds:6.2f} s  {'; '.join(found) or 'ok'}")
    print(f"{right} of {len(files)} files as expected")
    return int(right < len(files))


if __name__ == "__main__":
    sys.exit(main())
