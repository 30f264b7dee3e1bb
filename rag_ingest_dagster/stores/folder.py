"""A local folder as an object store."""

import errno
import logging
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rag_ingest_dagster.domain.durability import sync_to_disk
from rag_ingest_dagster.domain.errors import TerminalError, TransientError
from rag_ingest_dagster.domain.media import stays_inside
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.objects import MissingObjectError, ObjectInfo, key_bytes

_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP)


class FolderObjects:
    """A link that leads out of the folder is no object: it would put any file of the machine into the index."""

    def __init__(self, root: Path, *, skip_unreadable: bool = False, private: bool = False) -> None:
        """`private` keeps the files and folders that it makes from other users."""
        self._private = private
        self._skip_unreadable = skip_unreadable
        self._unreadable: set[str] = set()
        self._root = root.resolve()
        self.location = str(self._root)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        if not self._root.is_dir():
            raise TransientError(f"the folder {self._root} is not there")
        try:
            yield
        except OSError as error:
            raise TransientError(f"cannot use the folder {self._root}: {error.strerror}") from error

    def _path(self, key: str) -> Path | None:
        if not stays_inside(key):
            return None
        path = Path(os.path.realpath(self._root / key))
        return path if path.is_relative_to(self._root) else None

    def list(self, prefix: str = "", after: str = "") -> Iterator[ObjectInfo]:
        with self._reaching():
            yield from self._walk(prefix, key_bytes(after))

    def _walk(self, prefix: str, after: bytes) -> Iterator[ObjectInfo]:
        try:
            with os.scandir(self._root / prefix) as found:
                entries = {prefix + entry.name + "/" * entry.is_dir(follow_symlinks=False): entry for entry in found}
        except FileNotFoundError:
            if prefix:
                return
            raise
        for key in sorted(entries, key=key_bytes):
            entry, place = entries[key], key_bytes(key)
            if key.endswith("/"):
                if not entry.name.startswith(".") and (place > after or after.startswith(place)):
                    yield from self._walk_subfolder(key, after)
            elif place > after and (info := self.head(key) if entry.is_symlink() else _info(key, entry)):
                yield info

    def _walk_subfolder(self, prefix: str, after: bytes) -> Iterator[ObjectInfo]:
        try:
            yield from self._walk(prefix, after)
        except (PermissionError, TerminalError):
            if not self._skip_unreadable:
                raise
            if prefix not in self._unreadable:
                self._unreadable.add(prefix)
                log("folder_unreadable", logging.WARNING, folder=prefix)

    def head(self, key: str) -> ObjectInfo | None:
        with self._reaching():
            try:
                return _info(key, path) if (path := self._path(key)) else None
            except PermissionError:
                raise TerminalError("the file's folder may not be entered; change its permissions") from None

    def open(self, key: str, start: int = 0) -> BinaryIO:
        with self._reaching():
            path = self._path(key)
            if not path or not _info(key, path):
                raise MissingObjectError(key)
            try:
                file = path.open("rb")
                file.seek(start)
                return file
            except FileNotFoundError:
                raise MissingObjectError(key) from None
            except PermissionError:
                raise TerminalError("the file may not be read; change its permissions") from None

    def put(self, key: str, source: BinaryIO) -> None:
        with self._reaching():
            if not (path := self._path(key)):
                raise TerminalError("the name leads out of the bucket")
            new_folders = [folder for folder in path.parents if not folder.exists()]
            draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                for created in new_folders if self._private else ():
                    created.chmod(0o700)
                with open(draft, "wb", opener=partial(os.open, mode=0o600 if self._private else 0o666)) as file:
                    shutil.copyfileobj(source, file)
                    file.flush()
                    os.fsync(file.fileno())
                # Deleting its files leaves a folder behind, which must not keep a file from taking its name.
                for folder, _, _ in os.walk(path, topdown=False):
                    with suppress(OSError):
                        Path(folder).rmdir()
                draft.replace(path)
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                raise TerminalError("the bucket has a file where this name needs a folder, or the reverse") from None
            finally:
                with suppress(FileNotFoundError, NotADirectoryError):
                    draft.unlink()
            for created in (path, *new_folders):
                sync_to_disk(created.parent)

    def delete(self, key: str) -> None:
        with self._reaching():
            if self._path(key):
                (self._root / key).unlink(missing_ok=True)

    def key_of(self, bucket: str, key: str) -> str | None:
        return key if bucket == self._root.name else None


def _info(key: str, file: "Path | os.DirEntry[str]") -> ObjectInfo | None:
    try:
        found = file.stat()
    except OSError as error:
        if error.errno in _NO_SUCH_FILE:
            return None
        raise
    # A copy can keep size and mtime while it changes the bytes, but not ctime.
    etag = f"{found.st_size}-{found.st_mtime_ns}/{found.st_ctime_ns}"
    return ObjectInfo(key, found.st_size, etag) if stat.S_ISREG(found.st_mode) else None
