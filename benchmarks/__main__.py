"""Measures each speed target and prints a Markdown table for it, as each section ends."""

import argparse
import multiprocessing
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.bench import FULL, QUICK, Bench, NoDataError
from benchmarks.sections import GROUPS, TITLES, leave_settings_behind, measure_group, show


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text} is not a folder")
    return Path(text).resolve()


def _sections(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in TITLES]:
        raise argparse.ArgumentTypeError(f"no section {unknown[0]!r}; there are {', '.join(TITLES)}")
    return names


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _prepare() -> int:
    from benchmarks import release
    from benchmarks.peers import environments
    from rag_ingest_dagster.embedding.loading import load_embedder
    from rag_ingest_dagster.settings import load_settings

    with tempfile.TemporaryDirectory(prefix="rag-bench-") as scratch:
        leave_settings_behind(Path(scratch))
        _ = load_embedder(load_settings()).info
        for peer in environments.PINS:
            environments.python_of(peer)
        try:
            release.variables()
        except NoDataError as error:
            print(f"The last release is not prepared: {error}.", file=sys.stderr)
            return 1
    return 0


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("folder", nargs="?", type=_folder, help="Markdown pages; by default text is generated")
    parser.add_argument("--only", type=_sections, default=list(TITLES), help=f"some of {','.join(TITLES)}")
    parser.add_argument("--edits", type=_folder, help="NAME.before.md and NAME.after.md; by default FOLDER/../edits")
    parser.add_argument("--retrieval", type=_folder, help="BEIR-layout sets; by default FOLDER/../retrieval")
    parser.add_argument("--out", type=Path, default=Path("build/bench"), help="keeps the figures and the plot")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that each section works")
    parser.add_argument("--rounds", type=_positive, help=f"repeats of each comparison; by default {FULL.rounds}")
    parser.add_argument("--seconds", type=_positive, help=f"of each stream of events; by default {FULL.stream_seconds}")
    parser.add_argument("--prepare", action="store_true", help="only fetch the model, the peers and the last release")
    parser.add_argument("--report", action="store_true", help="measure nothing: print and plot the kept figures")
    arguments = parser.parse_args()
    if arguments.folder:
        if not any(arguments.folder.rglob("*.md")):
            parser.error(f"{arguments.folder} holds no .md files")
        for name in ("edits", "retrieval"):
            if not getattr(arguments, name) and (sibling := arguments.folder.parent / name).is_dir():
                setattr(arguments, name, sibling)
    return arguments


def main() -> int:
    """Exit 1 if a section could not be measured. A missed target is a figure like any other."""
    arguments = _arguments()
    out = arguments.out.resolve()
    if arguments.prepare:
        return _prepare()
    if arguments.report:
        for name in arguments.only:
            show(name, out)
        return 0
    out.mkdir(parents=True, exist_ok=True)
    sizes, failed = QUICK if arguments.quick else FULL, []
    sizes = replace(
        sizes, rounds=arguments.rounds or sizes.rounds, stream_seconds=arguments.seconds or sizes.stream_seconds
    )
    for names in filter(None, ([name for name in group if name in arguments.only] for group in GROUPS)):
        with tempfile.TemporaryDirectory(prefix="rag-bench-") as scratch:
            bench = Bench(arguments.folder, arguments.edits, arguments.retrieval, sizes, Path(scratch))
            worker = multiprocessing.get_context("spawn").Process(target=measure_group, args=(names, bench, out))
            worker.start()
            try:
                worker.join()
            finally:
                # After Ctrl-C it is still stopping its homes.
                worker.join()
        failed += names if worker.exitcode else []
    if failed:
        print(f"\nThere was an error in: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
