"""Channels whose replies are labelled, and the quieter or less courteous rooms that are made from them."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rag_ingest_dagster.domain.clock import parse_time
from rag_ingest_dagster.domain.conversations import Line

Links = dict[str, set[str]]
"""By message, those that it answers. One that names itself opens a conversation."""

_TOKEN = re.compile(r"[^\s:,;>]+[:,;>]*\s*")


def read_events(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / "events.jsonl").read_text(encoding="utf-8").splitlines()]


def read_links(folder: Path) -> Links:
    links: Links = defaultdict(set)
    for row in (folder / "links.tsv").read_text(encoding="utf-8").splitlines()[1:]:
        message, answered = row.split("\t")
        links[message].add(answered)
    return dict(links)


def without_names(events: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """As people write in Slack and Telegram, where they seldom name whom they answer."""
    names = defaultdict(set)
    for event in events:
        names[event["channel_id"]].add(event["payload"]["author_name"].casefold())

    def unnamed(event: dict[str, Any]) -> dict[str, Any]:
        present, text = names[event["channel_id"]], event["payload"]["text"]
        left = _TOKEN.sub(lambda word: "" if word[0].strip().rstrip(":,;>.?!").casefold() in present else word[0], text)
        return event | {"payload": event["payload"] | {"text": left.strip(" |") or "…"}}

    return list(map(unnamed, events))


def channels(events: Sequence[dict[str, Any]], vectors: Any) -> list[list[Line]]:
    found = defaultdict(list)
    for event, vector in zip(events, vectors, strict=True):
        said = event["payload"]
        time = parse_time(event["occurred_at"])
        line = Line(
            said["message_id"], said["text"], time, event["user_id"], said["author_name"], vector=vector, chunk=None
        )
        found[event["channel_id"]].append(line)
    return list(found.values())


def quieter(lines: Sequence[Line], links: Links, share: float, chance: random.Random) -> list[Line]:
    """Only that share of its conversations, at a slower pace."""
    kept: dict[str, bool] = {}
    for line in lines:
        parents = sorted(links.get(line.source_id, set()) & kept.keys())
        kept[line.source_id] = kept[parents[0]] if parents else line.source_id in links and chance.random() < share
    slower = chance.choice([1, 3, 10, 30])
    return [replace(line, sent_at=(line.sent_at - lines[0].sent_at) * slower) for line in lines if kept[line.source_id]]


def stretches(lines: Sequence[Line], chance: random.Random) -> Iterator[Sequence[Line]]:
    """Of the lengths that a search reads."""
    start = 0
    while start < len(lines) - 1:
        size = chance.choice([6, 20, 30, 50, 50])
        yield lines[start : start + size]
        start += size * 2 // 3
