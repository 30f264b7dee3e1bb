"""Searches a home through its API while it is disturbed, for text that a captured removal has taken away."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime

import httpx

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.installation.services import Services
from tests.chaos.traffic import EVERY_TEXT, TEAMS

_PAUSE_SECONDS = 0.3
# The stores are likeliest to still hold what was removed last.
_NEWEST = 40
_TRY_LATER = (429, 503)


@contextmanager
def searching_meanwhile(dev, traffic, producer, report):
    """The teams search at the same moment, so that their searches spread over the API's processes."""
    stop = threading.Event()

    def watch(ledger, api, pool):
        waiting, captured = list(traffic.removals), []
        while not stop.wait(_PAUSE_SECONDS):
            try:
                sent = (each for each in waiting if each.place < producer.sent)
                captured += (new := [each for each in sent if ledger.journal.named(each.event_id)])
                waiting = [each for each in waiting if each not in new]
                by_team = {}
                for each in captured[-max(_NEWEST, len(new)) :]:
                    by_team.setdefault(each.target.team, []).append(each)
                for outcome, wrong in pool.map(lambda theirs: _look(api, theirs), by_team.values()):
                    report.searches[outcome] += 1
                    report.differences += sorted(wrong - set(report.differences))
            except TransientError:
                report.searches["refused"] += 1
            except Exception as error:
                report.differences.append(f"a search failed: {error!r}")
                return

    with closing(Services(dev.settings)) as services, ThreadPoolExecutor(len(TEAMS)) as pool:
        headers = {"Authorization": f"Bearer {services.ledger.tokens.issue(None)[1]}"}
        with httpx.Client(base_url=dev.url("api"), headers=headers, timeout=120, trust_env=False) as api:
            thread = threading.Thread(target=watch, args=(services.ledger, api, pool), daemon=True)
            thread.start()
            try:
                yield
            finally:
                stop.set()
                thread.join()


def _look(api, removals):
    """How one team's search ended, and what it should not have shown."""
    filters = {"source_id": sorted({each.target.name for each in removals})}
    asked = {"team_id": removals[0].target.team, "query": EVERY_TEXT, "filters": filters}
    try:
        response = api.post("/rag/search_docs", json=asked | {"mode": "keyword", "top_k": 100, "context": 1})
    except httpx.TransportError:
        return "not connected", set()
    if response.status_code in _TRY_LATER:
        return "refused", set()
    assert response.status_code == 200, response.text
    return "answered", {
        f"{shown['source_ref']} answered after {removal.event_id} was captured"
        for match in response.json()["matches"]
        for shown in (match, *match["before"], *match["after"])
        for removal in removals
        if shown["source_id"] == removal.target.name and datetime.fromisoformat(shown["created_at"]) < removal.time
    }
