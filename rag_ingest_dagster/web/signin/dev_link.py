"""The link that `dev` prints."""

from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

_DEV_TOKEN = Fact[str | None]("dev_token")


def dev_link(ledger: Ledger, api_url: str) -> str:
    """Ends the previous link. The token is in the fragment, which a browser sends to no server and no log."""
    tokens = ledger.tokens
    with ledger.write():
        if previous := ledger.facts.get(_DEV_TOKEN):
            tokens.revoke(previous, "dev")
        token, secret = tokens.issue(None, actor="dev", name="The link of dev")
        ledger.facts.set(_DEV_TOKEN, token.id)
    return f"{api_url}/#token={secret}"
