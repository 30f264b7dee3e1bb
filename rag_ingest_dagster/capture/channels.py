"""Folds channel and member events as they are captured, and marks the documents that a change bears on."""

from collections.abc import Collection, Sequence

from rag_ingest_dagster.capture.defaults import note_describing
from rag_ingest_dagster.domain.channels import ChannelChange
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.channels import Place
from rag_ingest_dagster.stores.ledger.documents import in_channels, serving, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_of_channels


def change_channels(
    lake: Lake, ledger: Ledger, changes: Sequence[ChannelChange], lease: str | None, *, anew: bool = False
) -> None:
    """A change of members marks nothing, since membership is read when a query is made."""
    moved = ledger.channels.apply(changes, anew=anew)
    describing = {each.team_id for each in changes if each.effect == "create" or each.private is not None}
    for place, (was, now) in note_describing(lake, ledger, describing).items():
        moved[place] = moved.get(place, (was,))[0], now
    for place, (was, now) in moved.items():
        if now.name != was.name:
            # Writing any one of its documents writes its name.
            theirs = with_id(documents_of_channels(place.team_id, [place.channel_id])) & in_channels([place.channel_id])
            ledger.work.mark_each(GRAPH, ledger.documents.some_ids(theirs & serving()), lease)
    ledger.relabel_channels(moved, lease)


def moved_into_restricted(ledger: Ledger, versions: Collection[Version]) -> set[str]:
    """The documents that these versions may move to a private or deleted channel. So may a creation that comes late."""
    moving = [each for each in versions if each.channel_id]
    known = ledger.channels.get({Place(each.key.team_id, str(each.channel_id)) for each in moving})
    return {each.key.id for each in moving if known[each.key.team_id, str(each.channel_id)].restricts}
