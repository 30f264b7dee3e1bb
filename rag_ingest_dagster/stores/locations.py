"""From the URL of a bucket or lake to its store."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.objects import ObjectStore


def location_of(url: str) -> str:
    """One spelling for each place: an absolute path, or an s3:// URL with no slash at its end."""
    parts = urlsplit(url)
    if parts.scheme == "s3":
        if "@" in parts.netloc:
            raise SetupError("an s3:// URL takes no credentials; set RAG_S3_ACCESS_KEY and RAG_S3_SECRET_KEY")
        return f"s3://{parts.netloc}{parts.path}".rstrip("/")
    if parts.scheme not in ("", "file"):
        raise SetupError(f"a bucket or lake is a folder or an s3:// URL, not {parts.scheme}://")
    return str(Path(unquote(parts.path) if parts.scheme else url).expanduser().resolve())


def open_objects(location: str, settings: Settings, *, skip_unreadable: bool = False) -> ObjectStore:
    """`skip_unreadable` lets a listing pass over a subfolder that it may not enter, such as `lost+found`."""
    if location.startswith("s3://"):
        from rag_ingest_dagster.stores.s3 import S3Objects

        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        return S3Objects(bucket, prefix, settings)
    from rag_ingest_dagster.stores.folder import FolderObjects

    return FolderObjects(Path(location), skip_unreadable=skip_unreadable)
