"""From the path that a user gave to an export that has been read through once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import tzinfo
from pathlib import Path

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import beside, is_zip, open_archive
from rag_ingest_dagster.sources.exports.records import Export, Progress
from rag_ingest_dagster.sources.exports.slack import SlackExport
from rag_ingest_dagster.sources.exports.telegram import AS_JSON, TelegramExport, results_in
from rag_ingest_dagster.sources.exports.telegram_notices import Placed


@contextmanager
def open_slack(
    path: Path,
    max_unpacked_bytes: int,
    progress: Progress,
    made_at: int | None = None,
    address: str | None = None,
    connected: Mapping[str, str] | None = None,
) -> Iterator[Export]:
    """`connected` has the addresses of workspaces by their ids, for an export that is given none."""
    with open_archive(path, max_unpacked_bytes) as archive:
        yield SlackExport(archive, progress, made_at, address, connected or {})


@contextmanager
def open_telegram(
    path: Path, max_unpacked_bytes: int, progress: Progress, zone: tzinfo | None = None, placed: Placed = lambda _: None
) -> Iterator[Export]:
    if path.is_dir() or is_zip(path):
        with open_archive(path, max_unpacked_bytes) as archive:
            yield TelegramExport(archive, results_in(archive), zone, progress, placed)
        return
    archive = beside(path)
    with suppress(OSError), path.open("rb") as file:
        if file.read(64).lstrip(b"\xef\xbb\xbf \r\n").startswith(b"<"):
            raise SetupError(f"{path} is an HTML export; {AS_JSON}")
    yield TelegramExport(archive, [path.name], zone, progress, placed)
