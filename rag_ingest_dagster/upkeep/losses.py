"""Closes what a lost file of the lake may have deleted or narrowed, for a rebuild that was told to go on without it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from rag_ingest_dagster.capture.channels import change_channels
from rag_ingest_dagster.domain.channels import ChannelChange
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.erasure import team_subject
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.domain.losses import Loss
from rag_ingest_dagster.searching.feedback import FEEDBACK
from rag_ingest_dagster.stores import catalogue
from rag_ingest_dagster.stores.lake import Lake, is_segment
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger, access_log, tokens
from rag_ingest_dagster.stores.ledger.versions import LOSSES

_FOLDER = "losses"
_NARROWING_NOTHING = (access_log.FOLDER, tokens.FOLDER, "dismissals", "restores", FEEDBACK, "retention.json")


def losses_of(ledger: Ledger, paths: Iterable[str], files: catalogue.Files) -> list[Loss]:
    """The old ledger may know what a segment was about. Without it, anything may have been."""
    moment, trusted = max(now(), ledger.journal.last_receipt()), not ledger.facts.get(REBUILDING)
    losses = []
    for path in paths:
        folder, known = path.partition("/")[0], (path, files.get(path, ""), moment)
        if is_segment(path) and ledger.journal.segment(path):
            losses.append(Loss(*known, *_subjects(ledger, path)))
        elif folder not in _NARROWING_NOTHING and not (trusted and folder == catalogue.FOLDER):
            losses.append(Loss(*known))
    return losses


def _subjects(ledger: Ledger, segment: str) -> tuple[list[str] | None, list[str]]:
    stating = [row for row in ledger.journal.of_segment(segment) if row.disposition == Disposition.VERSION]
    documents = {row.document for row in stating if row.document}
    # A file follows its message, and shares its object's labels.
    versions = [*ledger.versions.of_documents(documents), *ledger.versions.attached_to(documents)]
    sharing = ledger.versions.of_objects({each.object_id for each in versions if each.object_id})
    documents |= {each.key.id for each in sharing} | ledger.versions.files_named_by(documents)
    teams = {row.team_id for row in stating if not row.document}
    return None if None in teams else sorted(map(team_subject, teams)), sorted(documents)


def accepted_losses(lake: Lake) -> list[Loss]:
    """Those of earlier rebuilds, but for the segments that have been put back."""
    losses = (Loss(**each) for record in lake.records(_FOLDER) for each in record)
    return [loss for loss in losses if not loss.checksum or lake.fault(loss.path, loss.checksum)]


def close(lake: Lake, ledger: Ledger, losses: Sequence[Loss]) -> None:
    """Documents become confidential. A closed team's channels become private, and lose their members."""
    ledger.facts.set(LOSSES, list(losses) or None)
    for loss in losses:
        changes = []
        for team_id, channel_id in ledger.journal.channels_until(loss.accepted_at):
            if loss.closes_team(team_id):
                users = tuple(ledger.channels.members_of(team_id, [channel_id])[channel_id])
                changes.append(ChannelChange(team_id, channel_id, "update", loss.accepted_at, private=True))
                changes.append(ChannelChange(team_id, channel_id, "leave", loss.accepted_at, users=users))
        change_channels(lake, ledger, changes, None)


def record_losses(ledger: Ledger, lake: Lake, losses: Sequence[Loss], lost: Iterable[str], actor: str) -> None:
    """Keeps these losses in place of all earlier ones, and revokes each token that the lake can no longer vouch for."""
    earlier, paths = list(lake.paths(_FOLDER)), sorted(lost)
    if losses:
        lake.put(f"{_FOLDER}/{now()}.json", [asdict(loss) for loss in losses])
    for path in earlier:
        lake.delete(path)
    for path in paths:
        if path.startswith(f"{tokens.FOLDER}/"):
            ledger.tokens.revoke(path.partition("/")[2].removesuffix(".json"), actor)
    if paths or (earlier and not losses):
        ledger.access_log.add(actor, "loss.accepted" if paths else "loss.reopened", files=len(paths) or None)
