"""Structured logs: a JSON object a line, with ids, counts, stages and times, and never text or prompts."""

import json
import logging
import traceback
from datetime import UTC, datetime
from logging.handlers import WatchedFileHandler
from pathlib import Path
from typing import Any

_LOGGER = logging.getLogger("rag_ingest")
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=str)


def log(event: str, level: int = logging.INFO, *, error: BaseException | None = None, **fields: Any) -> None:
    if _LOGGER.isEnabledFor(level):
        # Not `_LOGGER.log`, which walks the stack for a caller that no line shows.
        caught = (type(error), error, error.__traceback__) if error else None
        _LOGGER.handle(_LOGGER.makeRecord(_LOGGER.name, level, "", 0, event, (), caught, extra={"fields": fields}))


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["traceback"] = frames(error)
        return _ENCODER.encode(line)


def frames(error: BaseException) -> list[str]:
    """A traceback without its messages, in which libraries quote the text that they choked on."""
    lines = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    return [*(frames(error.__cause__) if error.__cause__ else []), *lines, type(error).__name__]


def configure_logs(level: str, file: Path | None) -> None:
    """Logs to the file, or without one to standard error."""
    for old in _LOGGER.handlers[:]:
        _LOGGER.removeHandler(old)
        old.close()
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
    handler = WatchedFileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    _LOGGER.addHandler(handler)
    _LOGGER.setLevel(level.upper())
    _LOGGER.propagate = False
