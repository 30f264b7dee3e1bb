"""Keeps in the lake who may read what no event has labelled, and brings the ledger to match.

The lake is written first, and under the capture's lock. No erasure or retention rule takes a closing rule out of it.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from rag_ingest_dagster.domain.defaults import Defaults
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.media import DEFAULT_DISK
from rag_ingest_dagster.domain.visibility import PUBLIC
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.channels import Moved
from rag_ingest_dagster.stores.ledger.schema import documents

_DEFAULTS = "defaults/settings.json"
_TEAMS = "defaults/teams"


def settle_defaults(lake: Lake, ledger: Ledger, settings: Settings) -> None:
    """A setting that is given replaces what is on record. One that is not given changes nothing."""

    def wanted() -> tuple[Defaults, bool]:
        stored, copy = lake.get_sound(_DEFAULTS), ledger.channels.defaults
        # Format 2 kept them in the ledger alone.
        known = Defaults(**stored) if stored else copy
        new = Defaults(
            settings.unknown_channels or known.unknown_channels,
            settings.bucket_visibility or known.bucket_visibility,
            bool(settings.bucket_url or DEFAULT_DISK in settings.disks or known.external_bucket),
        )
        return new, new == copy == Defaults(**stored or {})

    if not wanted()[1]:
        with ledger.lock(LockName.CAPTURE):
            defaults, _ = wanted()
            lake.put(_DEFAULTS, vars(defaults))
            _take_defaults(ledger, defaults)


def _take_defaults(ledger: Ledger, new: Defaults) -> None:
    with ledger.write():
        old = ledger.channels.defaults
        ledger.relabel_channels(ledger.channels.take_defaults(new), None)
        if replace(old, unknown_channels=new.unknown_channels) != new:
            ledger.relabel(documents.c.kind == "media", None, narrows=new.bucket_visibility != PUBLIC)


def restore_defaults(lake: Lake, ledger: Ledger) -> None:
    """Into a ledger that is being rebuilt."""
    if stored := lake.get_sound(_DEFAULTS):
        _take_defaults(ledger, Defaults(**stored))
    for team in lake.records(_TEAMS):
        ledger.relabel_channels(ledger.channels.take_team(**team), None)


def _team_path(team_id: str) -> str:
    return f"{_TEAMS}/{sha256(team_id)}.json"


def _team(lake: Lake, team_id: str) -> dict[str, Any]:
    return lake.get_sound(_team_path(team_id)) or {"team_id": team_id, "describes": False, "kept_open": []}


def _record_team(lake: Lake, ledger: Ledger, team_id: str, **changes: Any) -> Moved:
    known = _team(lake, team_id)
    if (record := known | changes) != known:
        lake.put(_team_path(team_id), record)
    return ledger.channels.take_team(**record)


def note_describing(lake: Lake, ledger: Ledger, team_ids: Collection[str]) -> Moved:
    """From a team's first description on, its undescribed channels are private, even if that event is erased."""
    moved: Moved = {}
    for team_id in team_ids:
        if not ledger.channels.describes(team_id):
            moved |= _record_team(lake, ledger, team_id, describes=True)
    return moved


def keep_channels_open(lake: Lake, ledger: Ledger) -> None:
    """Those that hold documents at the upgrade, and were open without a description."""
    kept = defaultdict(list)
    if ledger.channels.defaults.unknown_channels != "private":
        for team_id, channel_id in ledger.channels.undescribed():
            kept[team_id].append(channel_id)
    for team_id, ids in kept.items():
        with ledger.write():
            ledger.relabel_channels(_record_team(lake, ledger, team_id, kept_open=ids), None)


def forget_kept_open(lake: Lake, team_id: str, channel_id: str | None) -> None:
    """Of an erased channel, or all of an erased team."""
    known = _team(lake, team_id)
    if (left := [each for each in known["kept_open"] if channel_id not in (None, each)]) != known["kept_open"]:
        lake.put(_team_path(team_id), known | {"kept_open": left})
