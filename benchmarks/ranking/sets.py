"""The labelled sets of a folder as teams to index and questions to ask, each in a part to fit on and one set aside."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.ranking import rooms
from rag_ingest_dagster.searching.evaluation import load_beir
from rag_ingest_dagster.searching.wording import telling_terms

Event = dict[str, Any]

_HERE = Path(__file__).parent
_PLEASANTRIES = ("Thanks all.", "OK", "Good morning!", "Sounds good.", "Gracias", "Vale, perfecto.", "Дякую!", "Добре")


@dataclass(frozen=True)
class Question:
    kind: str
    """Questions of one kind are scored together, and weigh as much in the fit however many they are."""
    text: str
    answers: frozenset[str] = frozenset()
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Team:
    name: str
    events: list[Event]
    questions: list[Question]


def _labelled(kind: str, folder: Path, split: str = "test", **options: Any) -> list[Question]:
    labelled = load_beir(folder, split)
    return [
        Question(kind, text, frozenset(name for name, grade in labelled.qrels[key].items() if grade > 0), options)
        for key, text in (labelled.queries | labelled.unanswerable).items()
    ]


def _events(folder: Path) -> list[Event]:
    return [json.loads(raw.body) for raw in load_beir(folder).as_events("")]


def _reworded(kind: str, folder: Path) -> list[Question]:
    """Questions that a model wrote about a channel, in other words than its own."""
    file = _HERE / "questions" / f"{folder.name}.tsv"
    rows = (row.partition("\t") for row in file.read_text().splitlines()) if file.exists() else ()
    return [Question(kind, text, frozenset(answers.split())) for text, _, answers in rows]


def _remembered(events: Sequence[Event], count: int, chance: random.Random) -> Iterator[Question]:
    """A few words of a message, at times with its author or its day, as somebody who looks for it again types them."""
    for event in chance.sample([each for each in events if len(telling_terms(each["payload"]["text"])) > 6], count):
        said = event["payload"]
        words = [word for word in dict.fromkeys(re.findall(r"[^\W\d]{4,}", said["text"])) if telling_terms(word)]
        kept = sorted(chance.sample(range(len(words)), min(len(words), chance.randint(2, 3))))
        text, day = " ".join(words[place] for place in kept), datetime.fromisoformat(event["occurred_at"])
        forms = (text, f"what did {said['author_name']} say about {text}", f"{text} on {day:%B} {day.day}")
        if text:
            yield Question("a message again", chance.choice(forms), frozenset([said["message_id"]]))


def _busy(folder: Path, chance: random.Random, *, fitting: bool) -> Iterator[Team]:
    events, asked = rooms.read_events(folder), _labelled("busy channels", folder)
    unnamed = rooms.without_names(events)
    if fitting:
        # Every other channel loses its names, which halves the indexing.
        bare = {each["payload"]["message_id"] for each in events if int(re.sub(r"\D", "", each["channel_id"])) % 2}
        mixed = [new if old["payload"]["message_id"] in bare else old for old, new in zip(events, unnamed, strict=True)]
        asked = [replace(each, kind=f"{each.kind}, no names") if each.answers & bare else each for each in asked[::2]]
        reworded = _reworded("reworded", folder)
        reranked = [replace(each, kind="reranked", options={"rerank": True}) for each in reworded]
        yield Team(folder.name, mixed, [*asked, *reworded, *reranked, *_remembered(mixed, 120, chance)])
        return
    for name, suffix, said in ((folder.name, "", events), (f"{folder.name}-bare", ", no names", unnamed)):
        reworded = _reworded(f"reworded{suffix}", folder)
        variants = [
            replace(each, kind=f"{each.kind}, {option}", options={option: value})
            for option, value in (("group", True), ("min_relevance", 0.1))
            for each in reworded
        ]
        yield Team(name, said, [*(replace(each, kind=each.kind + suffix) for each in asked), *reworded, *variants])


def _passages(folder: Path, strangers: Sequence[Question], chance: random.Random, *, fitting: bool) -> Team:
    events, asked = _events(folder), _labelled(folder.name, folder)[not fitting :: 2]
    if not fitting:
        return Team(folder.name, events, asked)
    events += [{"event_type": "doc.upsert", "payload": {"doc_id": text, "text": text}} for text in _PLEASANTRIES]
    asked = chance.sample(asked, min(len(asked), 100))
    more = [replace(each, kind="passages, expand", options={"expand": True}) for each in asked[:25]]
    more += [replace(each, kind="reranked", options={"rerank": True}) for each in asked[:6]]
    more += [Question("no answer", each.text) for each in chance.sample(strangers, min(len(strangers), 15))]
    return Team(folder.name, events, [*asked, *more])


def teams(folder: Path, *, fitting: bool) -> Iterator[Team]:
    """`folder` has any of talk/irc-train, talk/irc-dev, talk/meeting-*, retrieval/*, multihop/* and chat/*."""
    chance, split = random.Random(0), "dev" if fitting else "test"
    for busy in folder.glob(f"talk/*-{'train' if fitting else 'dev'}"):
        yield from _busy(busy, chance, fitting=fitting)
    for number, meeting in enumerate(sorted(folder.glob("talk/meeting-*"))):
        if (number % 3 != 2) == fitting:
            yield Team(meeting.name, rooms.read_events(meeting), _labelled("meetings", meeting))
    workspace = _HERE.with_name("workspace")
    asked = _labelled("workspace", workspace, split)
    for passages in sorted(folder.glob("retrieval/*")):
        yield _passages(passages, asked, chance, fitting=fitting)
    option = {"rerank": True} if fitting else {"min_relevance": 0.1}
    judged = _labelled("reranked" if fitting else "workspace, min_relevance", workspace, split, **option)
    yield Team("workspace", _events(workspace), [*asked, *judged])
    hops = _HERE.with_name("hops")
    yield Team("hops", _events(hops), _labelled("two hops", hops, split, expand=True))
    for many in sorted(folder.glob("multihop/*")):
        yield Team(many.name, _events(many), _labelled("many hops", many, expand=True)[not fitting :: 2])
    # Their licence may allow evaluation alone.
    for chat in () if fitting else sorted(folder.glob("chat/*")):
        yield Team(chat.name, rooms.read_events(chat), _labelled(chat.name, chat))
