import io
import os
import random
import shutil
import subprocess

import pytest

from rag_ingest_dagster.capture.uploads import upload
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.sources.ignoring import unignored_files
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, doc
from tests.support.exports import write_folder

PAGES = {
    f"{name}.md": f"All about {name}.".encode() for name in ("pears", "plums", "figs", "guide/pruning", "guide/tools")
}


def test_the_documents_under_a_prefix_follow_the_folder(commands, tmp_path):
    home = commands.home
    folder = write_folder(tmp_path / "docs", PAGES | {".gitignore": b"*.log\n", "a.log": b"x", ".git/notes.md": b"x"})
    neighbours = write_folder(
        tmp_path / "other", {"docs2/a.md": b"Two.", "Docs/a.md": b"Upper.", "docs.md": b"Beside."}
    )
    commands.json("ingest", neighbours)
    home.ingest(doc("docs/from-an-event", "Not a file."))
    others = set(home.texts())
    first = commands.json("sync", folder, "--visibility", "internal")
    assert (first["added"], set(home.texts()) - others) == (5, {f"docs/{name}" for name in PAGES})

    shutil.rmtree(folder)
    write_folder(folder, PAGES)
    receipt = home.ledger.journal.last_receipt()
    assert commands.json("sync", folder)["duplicates"] == 5
    write_folder(folder, {"pears.md": b"Pears, anew.", "quince.md": b"Quince.", "guide/.gitignore": b"tools.md"})
    (folder / "plums.md").unlink()
    dry = commands.json("sync", folder, "--dry-run")
    assert [dry[f"would_{verb}"] for verb in ("add", "replace", "remove")] == [
        ["docs/quince.md"],
        ["docs/pears.md"],
        ["docs/guide/tools.md", "docs/plums.md"],
    ]
    assert "Would remove docs/plums.md" in commands.run("sync", folder, "--dry-run").stdout
    assert home.ledger.journal.last_receipt() == receipt

    home.embedder.embedded.clear()
    result = commands.json("sync", folder)
    assert (result["removed"], result["replaced"], len(home.embedder.embedded)) == (2, ["docs/pears.md"], 2)
    kept = {f"docs/{name}.md" for name in ("pears", "figs", "quince", "guide/pruning")}
    assert (home.scan().counts["changed"], set(home.texts())) == (0, kept | others)
    assert commands.json("sync", folder)["removed"] == 0

    shutil.rmtree(folder / "guide")
    write_folder(folder, {"plums.md": PAGES["plums.md"], "guide": b"Now a file."})
    assert "docs/: 2 new, 0 changed, 1 gone, 3 unchanged." in commands.run("sync", folder).stdout
    assert commands.messages()["docs/plums.md"].visibility == "internal"


def test_most_documents_are_deleted_only_when_that_is_confirmed(commands, tmp_path):
    commands.json("sync", write_folder(tmp_path / "right", PAGES), "--prefix", "/wiki/en/")
    before = commands.home.texts()
    wrong = write_folder(tmp_path / "wrong", {"pears.md": b"Other pears.", "figs.md": b"Other figs."})
    for folder, exit_code, cause in (
        (wrong, 1, "lacks 3 of the 5 documents"),
        (write_folder(tmp_path / "empty", {}), 1, "lacks 5 of the 5 documents"),
        (tmp_path / "missing", 2, "No such file"),
        (wrong / "pears.md", 2, "Not a directory"),
        (commands.home.bucket, 2, "lies in the bucket"),
    ):
        flags = ["--confirm-deletes"] if exit_code == 2 else []
        assert cause in commands.json("sync", folder, "--prefix", "wiki/en", *flags, exit_code=exit_code)["error"]
    for prefix in ("", "/", "..", "a/../b", ".uploads"):
        assert "cannot be a prefix" in commands.json("sync", wrong, "--prefix", prefix, exit_code=2)["error"]
    assert "--confirm-deletes" in commands.json("sync", wrong, "--prefix", "wiki/en", "--dry-run")["notice"]
    assert commands.home.texts() == before
    assert commands.json("sync", wrong, "--prefix", "wiki/en", "--confirm-deletes")["removed"] == 3
    assert commands.home.texts() == {"wiki/en/pears.md": ["Other pears."], "wiki/en/figs.md": ["Other figs."]}


def test_ingest_says_what_it_replaced_and_takes_a_prefix(commands, tmp_path):
    one, two = (write_folder(tmp_path / name, {"README.md": name.encode()}) for name in ("one", "two"))
    assert commands.json("ingest", one)["replaced"] == []
    assert "Replaced 1 document of the same name: README.md." in commands.run("ingest", two).stderr
    assert commands.json("ingest", two, "--visibility", "internal")["replaced"] == []
    assert commands.json("ingest", one, "--prefix", "one")["replaced"] == []
    assert commands.home.texts() == {"README.md": ["two"], "one/README.md": ["one"]}


def test_a_folder_that_cannot_be_listed_never_looks_empty(tmp_path, monkeypatch):
    scandir = os.scandir

    def refuse_guide(path):
        if str(path).endswith("guide"):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    folder = write_folder(tmp_path / "docs", PAGES)
    with monkeypatch.context() as patched, pytest.raises(SetupError, match="guide: Permission denied"):
        patched.setattr(os, "scandir", refuse_guide)
        unignored_files(folder)
    with pytest.raises(SetupError, match="save it as UTF-8"):
        unignored_files(write_folder(folder, {".gitignore": "figs.md".encode("utf-16")}))


def test_a_link_is_followed_only_to_a_file_that_is_synced(tmp_path):
    write_folder(tmp_path, {"outside.md": b"x"})
    folder = write_folder(tmp_path / "docs", {"a.md": b"x", ".env": b"x", "b.md": b"x", ".gitignore": b"b.md"})
    targets = {"inside.md": "a.md", "env.md": ".env", "ignored.md": "b.md", "out.md": "../outside.md", "loop": "."}
    for name, target in targets.items():
        (folder / name).symlink_to(target)
    files, links = unignored_files(folder)
    assert (list(files), links) == (["a.md", "inside.md"], ["env.md", "ignored.md", "loop", "out.md"])


def test_it_ignores_what_git_ignores(tmp_path):
    chance = random.Random(0)
    patterns = ["*", "*/", "*.md", "*.txt", "a", "a/", "/a", "b/", "a/b", "a/*", "a/**", "**/b", "a/**/x.md", "x.md  "]
    patterns += ["/x.md", "[xy].txt", "?.txt", "**", "a/**/", "# x.md", "\\#n", "ї.md", "[", "X.MD", ""]
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    pages = {folder + name: b"" for folder in folders for name in ("x.md", "y.txt", "#n", "ї.md")}
    repository = write_folder(tmp_path / "repository", pages)
    git = ["git", "-c", "core.excludesFile=", "-c", "core.ignoreCase=false", "-C", repository]
    subprocess.run([*git, "init", "-q"], check=True)
    for _ in range(60):
        for file in (".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"):
            lines = [chance.choice(["", "", "!"]) + each for each in chance.sample(patterns, chance.randint(0, 4))]
            write_folder(
                repository,
                {file: chance.choice(["\n", "\r\n"]).join([*lines, ""]).encode(chance.choice(["utf-8", "utf-8-sig"]))},
            )
        listed = (
            subprocess.check_output([*git, "ls-files", "-z", "--others", "--exclude-standard"]).decode().split("\0")
        )
        expected = set(listed) & set(pages)
        assert set(unignored_files(repository)[0]) == expected
        if below := {name.removeprefix("a/") for name in expected if name.startswith("a/")}:
            assert set(unignored_files(repository / "a")[0]) == below
    write_folder(repository, {".gitignore": b"/b/\n*.md\n"})
    assert "x.md" in unignored_files(repository / "b")[0]


@pytest.mark.parametrize("originals_too", [False, True])
def test_an_erased_file_stays_out_until_its_bytes_change(commands, tmp_path, originals_too):
    home, folder = commands.home, write_folder(tmp_path / "docs", PAGES)
    commands.json("sync", folder)
    erase(home.services, TEAM, source_id="docs/pears.md", delete_objects=originals_too)
    write_folder(folder, PAGES)
    assert commands.json("sync", folder, "--dry-run")["would_add"] == []
    assert (commands.json("sync", folder)["erased"], home.scan().counts["changed"]) == (1, 0)
    assert "docs/pears.md" not in home.documents()
    commands.json("sync", write_folder(folder, {"pears.md": b"Other pears."}))
    assert home.texts()["docs/pears.md"] == ["Other pears."]


def test_sync_removes_no_upload_and_no_file_of_another_folders_sync(commands, tmp_path):
    home, outer = commands.home, write_folder(tmp_path / "docs", PAGES)
    commands.json("sync", write_folder(tmp_path / "api", {"a.md": b"Calls."}), "--prefix", "docs/api")
    commands.json("sync", outer / "guide", "--prefix", "docs/guide")
    upload(home.services, DocumentKey(TEAM, "media", "docs/sent.md"), io.BytesIO(b"Sent."), filename="sent.md")
    (outer / "guide/tools.md").unlink()
    assert commands.json("sync", outer)["removed"] == 1
    assert {"docs/api/a.md", "docs/sent.md", "docs/guide/tools.md"} - set(home.texts()) == {"docs/guide/tools.md"}


def test_new_files_of_a_restricted_folder_are_restricted_too(commands, tmp_path):
    folder = write_folder(tmp_path / "board", {"a.md": b"One."})
    commands.json("sync", folder, "--visibility", "board")
    commands.json("sync", write_folder(folder, {"b.md": b"Two."}))
    assert {name: each.visibility for name, each in commands.messages().items()} == {
        "board/a.md": "board",
        "board/b.md": "board",
    }
