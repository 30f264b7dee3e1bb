"""Who has answered on a subject. Only the messages that the caller may read count."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, Field

from rag_ingest_dagster.searching.asker import Asker
from rag_ingest_dagster.searching.exchanges import Exchange, author_of
from rag_ingest_dagster.searching.matches import Match
from rag_ingest_dagster.searching.options import check_query
from rag_ingest_dagster.searching.rules import LIKELY
from rag_ingest_dagster.stores.ledger import Ledger

_CONVERSATIONS = 30
_EVIDENCE = 3
_OF_A_REMARK = 0.3
"""What somebody's remarks that nobody asked for count in all, beside one answer."""


class ExpertsRequest(BaseModel):
    q: str = Field(description="The subject, or a question about it.")
    limit: int = Field(5, ge=1, le=50, description="How many people at most.")


@dataclass(frozen=True)
class Expert:
    user_id: str
    name: str | None
    score: float
    """About the number of conversations on the subject in which they answered, each by how well it fits."""
    evidence: list[Match]
    """Their best answers, each with its question in `before`."""


@dataclass(frozen=True)
class Experts:
    experts: list[Expert]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        listed = [vars(each) | {"evidence": [match.to_json() for match in each.evidence]} for each in self.experts]
        return {"experts": listed, "warnings": self.warnings}


def find_experts(asker: Asker, asked: ExpertsRequest) -> Experts:
    check_query(asked.q, asker.services.settings, "q")
    found = asker.exchanges(asked.q, where=replace(asker.where, kind="message"), top_k=_CONVERSATIONS)
    found = [each for each in found if each.is_sure]
    askers = {author_of(each.question) for each in found if each.question}
    answers: dict[str, list[Match]] = defaultdict(list)
    remarks: dict[str, Match] = {}
    for user_id, message in (each for exchange in found for each in _contributions(exchange)):
        if message.before:
            answers[user_id].append(message)
        elif user_id not in askers:
            remarks.setdefault(user_id, replace(message, score=message.score * _OF_A_REMARK))
    experts = []
    for user_id in answers.keys() | remarks.keys():
        theirs = sorted(filter(None, [*answers[user_id], remarks.get(user_id)]), key=lambda each: -each.score)
        name = next((each.author_name for each in theirs if each.author_name), None)
        name = name or _recorded_name(asker.services.ledger, asker.where.team_id, user_id)
        experts.append(Expert(user_id, name, round(sum(each.score for each in theirs), 3), theirs[:_EVIDENCE]))
    experts.sort(key=lambda each: (-each.score, each.user_id))
    return Experts(experts[: asked.limit], list(asker.warnings))


def _recorded_name(ledger: Ledger, team_id: str, user_id: str) -> str | None:
    facts = ledger.users.statements(team_id, [user_id])[user_id]
    return next((facts[name].value for name in ("full_name", "name") if name in facts and facts[name].value), None)


def _contributions(exchange: Exchange) -> Iterator[tuple[str, Match]]:
    """Each user's best message in it, scored by its worth, and with what it answers in `before`."""
    lead, question = exchange.match, exchange.question
    # Whoever opens a thread that others take up has as good as asked.
    if not question and any(lead.source_id in (each.thread_id, each.reply_to) for each, _ in exchange.answers[1:]):
        question = lead
    counted = {None, question and question.user_id}
    before = (replace(question, before=(), after=(), features=None),) if question else ()
    least = max([LIKELY, *(chance / 2 for _, chance in exchange.answers)])
    for message, chance in exchange.answers:
        if message.user_id and message.user_id not in counted and chance >= least:
            counted.add(message.user_id)
            worth = lead.score * chance
            yield message.user_id, replace(message, score=worth, before=before, after=(), features=None)
