"""Searches a home for as long as it is disturbed, for text that a captured removal has taken away."""

import threading
from contextlib import closing, contextmanager

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.guarded import search
from tests.chaos.traffic import EVERY_TEXT

_PAUSE_SECONDS = 0.2
# The stores are likeliest to still hold what was removed last.
_NEWEST = 40


@contextmanager
def searching_meanwhile(settings, traffic, producer, report):
    stop = threading.Event()

    def watch():
        waiting, captured = list(traffic.removals), []
        with closing(Services(settings)) as services:
            while not stop.wait(_PAUSE_SECONDS):
                try:
                    sent = (each for each in waiting if each.place < producer.sent)
                    captured += (new := [each for each in sent if services.ledger.journal.named(each.event_id)])
                    waiting = [each for each in waiting if each not in new]
                    _look(services, captured[-max(_NEWEST, len(new)) :], report)
                except TransientError:
                    report.searches["refused"] += 1
                except Exception as error:
                    report.differences.append(f"a search failed: {error!r}")
                    return

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _look(services, removals, report):
    for team in {each.target.team for each in removals}:
        theirs = [each for each in removals if each.target.team == team]
        where = SearchFilter(team, source_id=tuple({each.target.name for each in theirs}))
        for match in search(services, EVERY_TEXT, where, mode="keyword", top_k=100, context=1):
            for shown in (match, *match.before, *match.after):
                for removal in theirs:
                    wrong = f"{shown.source_ref} answered after {removal.event_id} was captured"
                    older = shown.source_id == removal.target.name and shown.created_at < removal.time
                    if older and wrong not in report.differences:
                        report.differences.append(wrong)
        report.searches["answered"] += 1
