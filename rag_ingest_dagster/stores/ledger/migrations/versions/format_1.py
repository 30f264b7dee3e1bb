"""The first format. A new ledger is created straight from the schema, so this revision only anchors later ones."""

revision = "1"
down_revision = None
