"""The media bucket, and the other named disks."""

from functools import cache, cached_property

from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.media import DEFAULT_DISK
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.locations import location_of, open_objects
from rag_ingest_dagster.stores.objects import ObjectStore


class Buckets:
    def __init__(self, settings: Settings, lake_location: str) -> None:
        """Touches nothing. The first use checks the settings."""
        self._settings, self._lake_location = settings, lake_location
        self.embedded = not settings.bucket_url and DEFAULT_DISK not in settings.disks
        self._open = cache(lambda name: open_objects(self._locations[name], settings, skip_unreadable=True))

    @cached_property
    def _locations(self) -> dict[str, str]:
        settings = self._settings
        urls = {DEFAULT_DISK: settings.bucket_url or str(settings.home / "bucket")}
        urls |= {name: url for name, url in settings.disks.items() if name != DEFAULT_DISK or not settings.bucket_url}
        locations = {name: location_of(url) for name, url in urls.items()}
        for name, location in locations.items():
            if f"{self._lake_location}/".startswith(f"{location}/"):
                raise SetupError(f"the lake lies inside the bucket {name!r}, which would expose it; move one of them")
        if self.embedded:
            (settings.home / "bucket").mkdir(parents=True, exist_ok=True)
        return locations

    def check(self) -> None:
        _ = self._locations

    @property
    def scan_visibility(self) -> str | None:
        """What scanned objects get. Without one there is no scan."""
        self.check()
        return self._settings.bucket_visibility or (PUBLIC if self.embedded else None)

    @property
    def default(self) -> ObjectStore:
        return self.disk(DEFAULT_DISK)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(map(self.canonical, self._locations)))

    def canonical(self, name: str) -> str:
        """Two names for one place are one disk, or each of its objects would be two documents."""
        return next((other for other, place in self._locations.items() if place == self._locations.get(name)), name)

    def disk(self, name: str) -> ObjectStore:
        if name not in self._locations:
            raise TerminalError(f"the disk {name!r} is not configured; name it in RAG_DISKS and retry")
        return self._open(self.canonical(name))
