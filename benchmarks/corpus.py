"""The text that the benchmarks feed in: pages of a folder or generated ones, and events made of them."""

import json
import random
import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

TEAM = "benchmark"
Event = dict[str, Any]

_WORDS = {
    "en": "the of and to in we keep store check cold dry fresh apples pears harvest orchard cellar crates press "
    "before after every morning week frost rain market order price team delivers counts water soil young trees",
    "es": "el la de y en para guardamos revisamos frío seco manzanas peras cosecha huerto bodega cajas prensa "
    "antes después cada mañana semana helada lluvia mercado pedido precio equipo entrega agua suelo árboles",
    "uk": "і в на для ми зберігаємо перевіряємо холодний сухий яблука груші врожай сад льох ящики прес "
    "до після кожного ранку тиждень мороз дощ ринок замовлення ціна команда доставляє вода ґрунт дерева",
}


def generate(folder: Path, size: int) -> Path:
    """Pages of random words in three languages: good for timing, and for nothing else."""
    chance, written = random.Random(0), 0

    def sentence(words: list[str]) -> str:
        return " ".join(chance.choices(words, k=chance.randint(6, 18))).capitalize() + "."

    def section(words: list[str]) -> str:
        paragraphs = [" ".join(sentence(words) for _ in range(chance.randint(2, 6))) for _ in range(3)]
        return "\n\n".join([f"## {sentence(words)[:40]}", *paragraphs])

    while written < size:
        for language, words in _WORDS.items():
            (folder / language).mkdir(parents=True, exist_ok=True)
            page = "\n\n".join(section(words.split()) for _ in range(12))
            written += (folder / language / f"{written}.md").write_bytes(page.encode())
    return folder


def sample(folder: Path, target: Path, size: int) -> list[Path]:
    """Copies pages until they hold `size` bytes, in equal shares from each subfolder (a language) while it lasts."""
    pages = sorted(folder.rglob("*.md"))
    random.Random(0).shuffle(pages)
    groups: dict[str, list[Path]] = {}
    for page in pages:
        first, *rest = page.relative_to(folder).parts
        groups.setdefault(first if rest else "", []).append(page)
    taken, copies = dict.fromkeys(groups, 0), []
    while sum(taken.values()) < size and any(groups.values()):
        group = min((name for name in groups if groups[name]), key=taken.__getitem__)
        page = groups[group].pop()
        copies.append(target / page.relative_to(folder))
        copies[-1].parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(page, copies[-1])
        taken[group] += page.stat().st_size
    return copies


def messages(pages: Iterable[Path]) -> Iterator[Event]:
    """Chat messages of eight words without end, no two with the same text."""
    words = [word for page in pages for word in page.read_text("utf-8").split() if word.isalpha()]
    chance, seen = random.Random(0), set()
    for number in count():
        text = " ".join(chance.choices(words, k=8))
        if text not in seen:
            seen.add(text)
            event = _event("message.created", message_id=f"m{number}", text=text, tags=[f"topic{number % 50}"])
            yield event | {"channel_id": f"c{number % 20}", "user_id": f"u{number % 199}"}


def deletion(message: Event) -> Event:
    return _event("message.deleted", message_id=message["payload"]["message_id"])


def documents(pages: Iterable[Path]) -> Iterator[Event]:
    for number, page in enumerate(pages):
        yield _event("doc.upsert", doc_id=f"d{number}", title=page.stem, text=page.read_text("utf-8"))


def write_events(file: Path, events: Iterable[Event]) -> Path:
    with file.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(event, ensure_ascii=False) + "\n" for event in events)
    return file


def _event(event_type: str, **payload: object) -> Event:
    return {"event_type": event_type, "occurred_at": datetime.now(UTC).isoformat(), "team_id": TEAM, "payload": payload}
