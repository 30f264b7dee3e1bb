"""Reads a JSON file of any size, one chosen part at a time."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import ijson

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.exports.archive import Archive

_MAX_DEPTH = 100
_ESCAPE = re.compile(r"\\[\\x]")
# Half of a surrogate pair, as a message that was cut through an emoji has. The parser would refuse the file for it.
_SURROGATES = re.compile(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)", re.IGNORECASE)
_LONGEST_ESCAPE = 12
_OPENING = {"start_map": dict, "start_array": list}


class _Mended:
    """As strict JSON in UTF-8. Telegram writes a control character as `\\x1B`, which is no JSON."""

    def __init__(self, file: IO[bytes]) -> None:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, newline="")

    def read(self, size: int) -> bytes:
        pieces = [self._text.read(size)]
        # Never ends inside an escape.
        while "\\" in pieces[-1][-_LONGEST_ESCAPE:]:
            pieces.append(self._text.read(_LONGEST_ESCAPE))
        text = "".join(pieces)
        if "\\x" in text:
            text = _ESCAPE.sub(lambda found: "\\u00" if found[0] == "\\x" else found[0], text)
        return _SURROGATES.sub(lambda found: "\ufffd" if found[1] else found[0], text).encode()


class _TooDeepError(Exception):
    pass


class JsonStream:
    """Stands at the start of a value, to be read with `value`, `names` or `items`. What is not read is passed over."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self._events = ijson.basic_parse(_Mended(file))
        self._kind, self._value = next(self._events)

    def is_at(self, kind: type) -> bool:
        return _OPENING.get(self._kind) is kind

    def names(self) -> Iterator[str]:
        """Of an object's members. Any other value has none."""
        for self._kind, name in self._events if self._kind == "start_map" else ():  # noqa: B020
            if self._kind == "end_map":
                return
            self._kind, self._value = next(self._events)
            yield name
            self._skip()

    def items(self) -> Iterator[None]:
        for self._kind, self._value in self._events if self._kind == "start_array" else ():  # noqa: B020
            if self._kind == "end_array":
                return
            yield
            self._skip()

    def value(self, depth: int = 0) -> Any:
        if self._kind not in _OPENING:
            return self._value
        if depth > _MAX_DEPTH:
            raise _TooDeepError
        if self._kind == "start_map":
            return {name: self.value(depth + 1) for name in self.names()}
        return [self.value(depth + 1) for _ in self.items()]

    def _skip(self) -> None:
        depth = int(self._kind in _OPENING)
        while depth:
            self._kind = next(self._events)[0]
            depth += (self._kind in _OPENING) - (self._kind in ("end_map", "end_array"))

    def finish(self) -> None:
        """Raises if anything follows."""
        next(self._events, None)


@contextmanager
def streamed(archive: Archive, name: str) -> Iterator[JsonStream]:
    """The parser's own messages quote the text around a flaw, so they are not passed on."""
    with archive.open(name) as file:
        try:
            stream = JsonStream(file)
            yield stream
            stream.finish()
        except ijson.JSONError as error:
            flaw = "is cut short" if "premature EOF" in str(error) else "is not valid JSON"
            raise SetupError(f"{archive.place_of(name)} {flaw}; export it again, as JSON, and let it finish") from None
        except UnicodeError as error:
            flaw = "is cut short" if "end of data" in str(error) or "truncated" in str(error) else "is not UTF-8"
            raise SetupError(f"{archive.place_of(name)} {flaw}; export it again, and import it unchanged") from None
        except _TooDeepError:
            raise SetupError(f"{archive.place_of(name)} is nested over {_MAX_DEPTH} deep, which no export is") from None


def listed_in(archive: Archive, name: str) -> Iterator[Any]:
    """The values of a file that is one array."""
    with streamed(archive, name) as stream:
        if not stream.is_at(list):
            raise SetupError(f"{archive.place_of(name)} must be a JSON array; import the export unchanged")
        for _ in stream.items():
            yield stream.value()
