from rag_ingest_dagster.health.dead_letters import describe_letter, newest_letters


def list_dead_letters(ledger):
    """Refused events and Failed documents in the order of their capture, without those that were dismissed."""
    return [describe_letter(letter) for letter in reversed(newest_letters(ledger))]
