"""Lists a folder as git would, by the .gitignore files in it and above it."""

import codecs
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.media import passed_over

# pathspec also lets a pattern match all below what it names, so `!docs/` would bring back files that git ignores.
# A last part that no real path has, put after both the pattern and the path, makes it match just the thing itself.
_END = "/\x01"
_TRAILING_SPACES = re.compile(r"(?<!\\) +$")


@dataclass(frozen=True)
class _Rule:
    base: str
    """The folder that it counts from, with a slash at its end."""
    pattern: GitIgnoreSpec
    ignores: bool
    folders_only: bool


def _read_rules(file: Path, base: Path) -> list[_Rule]:
    try:
        data = file.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return []
    if b"\0" in data:
        # What PowerShell's `>` writes. Git reads no rule from it, and whoever wrote it expects them to hold.
        raise SetupError(f"{file} is saved as UTF-16; save it as UTF-8")
    rules = []
    for written in map(os.fsdecode, data.removeprefix(codecs.BOM_UTF8).splitlines()):
        line = _TRAILING_SPACES.sub("", written)
        name = line.removeprefix("!").removesuffix("/")
        if name and not line.startswith("#"):
            anchored = f"/{name.removeprefix('/')}" if "/" in name else f"**/{name}"
            exact = anchored + "/*" * anchored.endswith("/**") + _END
            # To git, a pattern that cannot be read matches nothing.
            with suppress(ValueError, re.error):
                pattern = GitIgnoreSpec.from_lines([exact])
                rules.append(
                    _Rule(f"{base}/".replace("//", "/"), pattern, not line.startswith("!"), line.endswith("/"))
                )
    return rules


def _is_ignored(rules: Sequence[_Rule], path: str, *, is_folder: bool) -> bool:
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.match_file(path.removeprefix(rule.base) + _END):
            return rule.ignores
    return False


def _rules_above(folder: Path) -> list[_Rule]:
    """Of its repository. None if they ignore the folder itself, such as a built site, since it was asked for."""
    line = [folder, *folder.parents]
    top = next((each for each in line if (each / ".git").exists()), None)
    if top is None:
        return []
    rules = _read_rules(top / ".git" / "info" / "exclude", top)
    for below in reversed(line[: line.index(top)]):
        rules += _read_rules(below.parent / ".gitignore", below.parent)
        if _is_ignored(rules, str(below), is_folder=True):
            return []
    return rules


def _walk(root: Path, left_out: Collection[Path]) -> Iterator[Path]:
    waiting = [(root, _rules_above(root))]
    while waiting:
        folder, rules = waiting.pop()
        rules = rules + _read_rules(folder / ".gitignore", folder)
        with os.scandir(folder) as entries:
            for entry in entries:
                path, is_folder = Path(entry.path), entry.is_dir(follow_symlinks=False)
                hidden = passed_over(entry.name + "/file" * is_folder)
                if hidden or path in left_out or _is_ignored(rules, entry.path, is_folder=is_folder):
                    continue
                if is_folder:
                    waiting.append((path, rules))
                elif entry.is_symlink() or entry.is_file():
                    yield path


def unignored_files(folder: Path, left_out: Collection[Path] = ()) -> tuple[dict[str, Path], list[str]]:
    """The files by their relative paths, and the links that lead to anything but one of those files.

    Raises `SetupError` if any part cannot be listed, so that it never looks empty.
    """
    try:
        root = Path(os.path.realpath(folder, strict=True))
        found = {path.relative_to(root).as_posix(): path for path in sorted(_walk(root, left_out))}
        plain = {path for path in found.values() if not path.is_symlink()}
    except OSError as error:
        raise SetupError(f"cannot read {error.filename or folder}: {error.strerror}") from error
    files = {name: path for name, path in found.items() if path in plain or Path(os.path.realpath(path)) in plain}
    return files, [name for name in found if name not in files]
