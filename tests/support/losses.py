"""What can happen to an installation's files."""

import shutil


def lake_file(home, path):
    return home.settings.home / "lake" / path


def segment_of(home, *events):
    """Ingests the events, and gives the path of their segment."""
    before = set(home.services.lake.paths("segments"))
    home.ingest(*events)
    (path,) = set(home.services.lake.paths("segments")) - before
    return path


def cut(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def with_ledger_from(home, copy=None):
    """The same installation with that copy of its ledger, or with none."""
    home.services.close()
    shutil.rmtree(home.settings.home / "ledger")
    if copy:
        shutil.copytree(copy, home.settings.home / "ledger")
    return home.reopened(rebuilding=True)


def copy_of_ledger(home, folder):
    home.services.close()
    return shutil.copytree(home.settings.home / "ledger", folder / "ledger-copy")
