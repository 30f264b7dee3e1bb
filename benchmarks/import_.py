"""The peak memory of `rag-ingest import`, for an export and for one ten times as large."""

import json
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks import corpus, free
from benchmarks.bench import Bench
from benchmarks.homes import fresh_home
from benchmarks.tables import Figures, table, verdicts

_GROWTH = 1.3
_START = 1_700_000_000
_CHANNELS, _USERS, _IN_A_DAY = 20, 199, 250


def _slack(path: Path, texts: Iterator[str]) -> None:
    """Half of the channels are private, and four of five messages are in threads."""
    users = [{"id": f"U{number}", "profile": {"real_name": f"User {number}"}} for number in range(_USERS)]
    channels = [{"id": f"C{n}", "name": f"c{n}", "members": [user["id"] for user in users]} for n in range(_CHANNELS)]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, listed in (("users", users), ("channels", channels[::2]), ("groups", channels[1::2])):
            archive.writestr(f"{name}.json", json.dumps(listed))
        for file, day in enumerate(iter(lambda: list(islice(texts, _IN_A_DAY)), [])):
            records = [
                {"type": "message", "user": f"U{n % _USERS}", "text": text, "ts": f"{_START + n}.000100"}
                | ({"thread_ts": f"{_START + n - n % 5}.000100"} if n % 5 else {})
                for n, text in enumerate(day, start=file * _IN_A_DAY)
            ]
            archive.writestr(f"c{file % _CHANNELS}/{2000 + file // _CHANNELS}-01-01.json", json.dumps(records))


def _telegram(path: Path, texts: Iterable[str]) -> None:
    """One file and one forum topic, in which each message answers the one before: the most to remember."""
    with path.open("w", encoding="utf-8") as file:
        file.write('{"name": "Forum", "type": "private_supergroup", "id": 1, "messages": [')
        file.write(json.dumps({"id": 1, "type": "service", "action": "topic_created", "title": "All"}))
        for number, text in enumerate(texts, start=2):
            author = {"from": f"User {number % _USERS}", "from_id": f"user{number % _USERS}"}
            record = {"id": number, "type": "message", "date_unixtime": str(_START + number), **author}
            file.write(",\n" + json.dumps(record | {"reply_to_message_id": number - 1, "text": text}))
        file.write("]}")


_WRITERS: dict[str, Callable[[Path, Iterator[str]], None]] = {"slack": _slack, "telegram": _telegram}


def measure(bench: Bench) -> Figures:
    figures: Figures = {}
    for product, write in _WRITERS.items():
        for count in bench.sizes.messages:
            export = bench.scratch / f"{product}-{count}"
            write(export, (event["payload"]["text"] for event in islice(corpus.messages(bench.pages), count)))
            with fresh_home(free.VARIABLES) as home:
                process, result = home.run("import", product, export, "--team", corpus.TEAM)
            if result["chunks_written"] != count:
                raise RuntimeError(f"{result['chunks_written']} of {count} messages were indexed")
            run = {"messages": count, "peak_mib": process.peak_mib, "seconds": process.seconds}
            figures.setdefault(product, []).append(run)
    return figures


def report(figures: Figures) -> str:
    return growth_report({f"`import {product}`": runs for product, runs in figures.items()})


def growth_report(figures: Figures) -> str:
    """Each command has a small run and a large one."""
    judged = []
    for command, (small, large) in figures.items():
        growth = large["peak_mib"] / small["peak_mib"]
        measured = f"{command} of {large['messages']:,} messages, against {small['messages']:,}"
        judged.append((measured, f"{growth:.2f}×", f"{_GROWTH}×", growth <= _GROWTH))
    rows = [
        (command, f"{run['messages']:,}", f"{run['peak_mib']:,.0f}", f"{run['seconds']:.0f}")
        for command, runs in figures.items()
        for run in runs
    ]
    return f"{verdicts(*judged)}\n\n{table(['Command', 'Messages', 'Peak, MiB', 'Seconds'], rows)}"
