"""An export's files, in a folder or a zip. Nothing is unpacked, and no name or link leads outside."""

import calendar
import lzma
import os
import posixpath
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from rag_ingest_dagster.domain.clock import DAY, SECOND
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.media import stays_inside

_ZIP_ENCRYPTED = 0x1
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
_DOWNLOAD_AGAIN = "download the export again"


class UnreadableFileError(SetupError):
    """One file of the export."""


@dataclass
class Archive:
    path: Path
    sizes: dict[str, int] = field(default_factory=dict)
    """Of every file, by its name, which has forward slashes."""
    written_by: dict[str, int] = field(default_factory=dict)
    """The latest that each can have been written. Copying and packing again only make that later."""
    _openers: dict[str, Callable[[], IO[bytes]]] = field(default_factory=dict)

    def add(self, name: str, size: int, opener: Callable[[], IO[bytes]], written_by: int) -> None:
        name = _as_meant(name)
        if stays_inside(name) and not any(map(_is_litter, name.split("/"))):
            self.sizes[name], self._openers[name], self.written_by[name] = size, opener, written_by

    def find(self, folder: str, written: str) -> str | None:
        """The file that a message means by a path from that folder."""
        name = posixpath.join(folder, _as_meant(written))
        return name if name in self.sizes and not written.startswith("/") else None

    def place_of(self, name: str) -> str:
        """One of its files, for a message."""
        return str(self.path / name) if self.path.is_dir() else f"{name} in {self.path}"

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        try:
            with self._openers[name]() as file:
                yield file
        except _DAMAGE:
            raise UnreadableFileError(f"{name} is damaged in {self.path}; {_DOWNLOAD_AGAIN}") from None
        except NotImplementedError:
            raise UnreadableFileError(f"{self.path} is packed in an unusual way; unpack it, and import that") from None
        except OSError as error:
            raise UnreadableFileError(f"cannot read {self.place_of(name)}: {error.strerror or 'damaged'}") from None

    def refusal(self, what: str, advice: str) -> SetupError:
        """For one in which no export was found."""
        if packed := [name for name in self.sizes if name.lower().endswith(".zip")]:
            advice += f". If {packed[0]} is the export, import that"
        return SetupError(f"{self.path} {what}; {advice}")


def _is_litter(part: str) -> bool:
    return part in ("__MACOSX", ".git") or part.startswith("._")


def _as_meant(name: str) -> str:
    """Slack zips UTF-8 names without saying so, and they are then read as cp437. macOS takes accents apart."""
    with suppress(UnicodeError):
        name = name.encode("cp437").decode()
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")


@contextmanager
def open_archive(path: Path, max_unpacked_bytes: int) -> Iterator[Archive]:
    archive = Archive(path)
    with ExitStack() as closing:
        try:
            if path.is_dir():
                _list_folder(archive)
            else:
                _list_zip(archive, closing.enter_context(zipfile.ZipFile(path)), max_unpacked_bytes)
        except OSError as error:
            raise SetupError(f"cannot read {error.filename or path}: {error.strerror}") from error
        except (*_DAMAGE, NotImplementedError, UnicodeError):
            if is_zip(path):
                raise SetupError(f"{path} is cut short or damaged; {_DOWNLOAD_AGAIN}") from None
            raise SetupError(f"{path} is neither a zip nor a folder; give the whole export") from None
        yield archive


def is_zip(path: Path) -> bool:
    """Also of one that is cut short."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(2) == b"PK"
    return False


def beside(file: Path) -> Archive:
    """One file, which may lie among anything else, such as downloads. Others are looked for only when named."""
    try:
        if not stat.S_ISREG((found := file.stat()).st_mode):
            raise SetupError(f"{file} is not a plain file; an export is read twice, so save it first")
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from error
    archive = _Surroundings(file.parent)
    archive.sizes[file.name], archive._openers[file.name] = found.st_size, lambda: file.open("rb")
    return archive


class _Surroundings(Archive):
    def find(self, folder: str, written: str) -> str | None:
        if stays_inside(written):
            with suppress(OSError, ValueError):
                _add_file(self, self.path / written, written)
        return super().find(folder, written)


def _add_file(archive: Archive, file: Path, name: str) -> None:
    if file.is_file() and Path(os.path.realpath(file)).is_relative_to(os.path.realpath(archive.path)):
        found = file.stat()
        archive.add(name, found.st_size, lambda: file.open("rb"), _latest(found.st_mtime))


def _list_folder(archive: Archive) -> None:
    def refuse(error: OSError) -> None:
        raise error

    for folder, folders, names in os.walk(archive.path, onerror=refuse):
        folders[:] = [name for name in folders if not _is_litter(name)]
        for file in (Path(folder, name) for name in names):
            _add_file(archive, file, file.relative_to(archive.path).as_posix())


def _list_zip(archive: Archive, packed: zipfile.ZipFile, max_unpacked_bytes: int) -> None:
    """The stated sizes can be trusted, because zipfile reads no further than they say."""
    members = [each for each in packed.infolist() if not each.is_dir() and not stat.S_ISLNK(each.external_attr >> 16)]
    if (size := sum(member.file_size for member in members)) > max_unpacked_bytes:
        raise SetupError(
            f"{archive.path} unpacks to {size:,} bytes, over the limit of {max_unpacked_bytes:,}; if you trust it, "
            "raise RAG_MAX_UNPACKED_BYTES, or unpack it and import the folder"
        )
    if any(member.flag_bits & _ZIP_ENCRYPTED for member in members):
        raise SetupError(f"{archive.path} has a password; unpack it, and import the folder")
    for member in members:
        archive.add(member.filename, member.file_size, partial(packed.open, member), _latest(_stamp(member)))


def _stamp(member: zipfile.ZipInfo) -> int:
    with suppress(ValueError):
        return calendar.timegm(member.date_time)
    return 0


def _latest(seconds: float) -> int:
    """A zip's times have no zone, and neither have those of the files that it unpacks to."""
    return int(seconds) * SECOND + DAY
