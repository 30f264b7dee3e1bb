"""The same installation after a lost ledger, and after an upgrade."""

import shutil

from rag_ingest_dagster.upkeep.operations import rebuild


def rebuilt(home, **settings):
    home = home.reopened(rebuilding=True, **settings)
    shutil.rmtree(home.settings.home / "ledger")
    rebuild(home.runner)
    return home
