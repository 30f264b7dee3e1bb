"""Which of a document's versions hold text that was deleted or replaced long enough ago to be removed. Pure."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from rag_ingest_dagster.domain.events import Content
from rag_ingest_dagster.domain.fold import History, resolve, timeline
from rag_ingest_dagster.domain.partial import CONTENT_FIELDS, layers, sources
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version

REMOVED = "\uffffremoved\uffff"
"""Stands in a stored event for each string that was taken out. U+FFFF is no character, so no real text has it."""

ALL_FIELDS = frozenset(CONTENT_FIELDS)


def is_removed(content: Content) -> bool:
    return any(REMOVED in each for each in (content.text, content.title or "", content.url or "", *content.tags))


@dataclass(frozen=True)
class Needed:
    """What answers, or may yet do so. Each is by a version's digest."""

    fields: dict[str, frozenset[str]]
    """Of each version that counts, the fields that nothing has replaced."""
    readings: set[str]

    def __or__(self, other: "Needed") -> "Needed":
        none = frozenset[str]()
        fields = {
            each: self.fields.get(each, none) | other.fields.get(each, none) for each in self.fields | other.fields
        }
        return Needed(fields, self.readings | other.readings)


def needed(history: History, serves: Callable[[Version], bool]) -> Needed:
    """The newest version that serves, and every newer one, since a retry may bring that to serve."""
    versions = timeline(history)
    resolution = resolve(history, lambda version, _: serves(version))
    fields: dict[str, frozenset[str]] = {}
    live = [] if resolution.deleted else _from(versions, resolution.serving)
    for top in live:
        stack = layers(versions, top)
        giving = sources(stack)
        for layer in stack:
            replaced = {name for name in (layer.says if layer.partial else ALL_FIELDS) if giving[name] is not layer}
            fields[layer.digest] = fields.get(layer.digest, frozenset()) | (ALL_FIELDS - replaced)
    readings = {each.digest for each in live}
    if live:
        # Another message's mention of a file replaces none, and takes over when the newer message goes.
        readings |= set({each.parent: each.digest for each in versions if each.via == "attachment"}.values())
        # What a scan finds goes by the title of the event that claims it.
        claims = [each.digest for each in versions if each.via != "scan" and each.order < live[0].order]
        fields |= dict.fromkeys([*readings - fields.keys(), *claims[-1:] * (live[0].via == "scan")], ALL_FIELDS)
    return Needed(fields, readings)


def _from(versions: Sequence[Version], serving: Version | None) -> list[Version]:
    live: list[Version] = []
    for version in reversed(versions):
        if version.effect == "delete":
            break
        live.append(version)
        if serving and version.digest == serving.digest:
            break
    return live[::-1]


def as_it_was(history: History, time: int, deleted_since: Collection[tuple[str, str]]) -> History:
    """Without what was captured after that time. `deleted_since` are the teams' channels that were deleted after it."""

    def captured(versions: Sequence[Version]) -> list[Version]:
        return [each for each in versions if each.receipt <= time]

    team_id = history.versions[0].key.team_id if history.versions else ""
    return changed(
        history,
        versions=captured(history.versions),
        findings=captured(history.findings),
        parents={name: as_it_was(parent, time, deleted_since) for name, parent in history.parents.items()},
        channels={name: each for name, each in history.channels.items() if (team_id, name) not in deleted_since},
    )
