"""Fits the ranking's weights on a folder of labelled sets, or scores them on the parts that were set aside."""

import argparse
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from benchmarks.ranking import asking, replies, rooms, sets, weights
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.searching.weights import FILE, fitted
from rag_ingest_dagster.settings import load_settings


def _save(**parts: Any) -> None:
    whole = json.loads(FILE.read_text()) | parts
    network = ",\n".join(f"  {json.dumps(name)}: {json.dumps(each)}" for name, each in whole.pop("replies").items())
    FILE.write_text(json.dumps(whole, indent=1).removesuffix("\n}") + f',\n "replies": {{\n{network}\n }}\n}}\n')
    fitted.cache_clear()


def _show(figures: Mapping[tuple[str, str], tuple[float, int]]) -> None:
    for (kind, measure), (mean, count) in figures.items():
        print(f"  {kind:36} {measure:24} {mean:.3f}  of {count}")


def _fit_replies(services: Services, folder: Path) -> None:
    links = rooms.read_links(folder)
    channels = replies.labelled_channels(folder, services.embedder_named(services.wanted_model))
    fitted_on = [lines for each in channels.values() for number, lines in enumerate(each) if number % 5]
    model = replies.fit(replies.examples(fitted_on, links, quieter=True))
    tried = {name: replies.examples(each[::5], links, quieter=False) for name, each in channels.items()}
    whole = {name: replies.accuracy(model, data) for name, data in tried.items()}
    print("Whom a message answers, on every fifth channel:", *(f"{name} {each:.3f};" for name, each in whole.items()))
    for feature in model["features"]:
        print(
            f"  {feature:40}",
            *(f"{whole[name] - replies.accuracy(model, tried[name], feature):+.3f}" for name in tried),
        )
    _save(replies=model)


def _fit_ranking(services: Services, teams: Sequence[sets.Team]) -> None:
    """The candidates are those that today's weights rank highest, so a second fit may differ a little."""
    asked = [
        (
            each,
            asking.ask(
                services, team, each, explain=True, top_k=29 if "rerank" in each.options else weights.CANDIDATES
            ),
        )
        for team in teams
        for each in team.questions
    ]
    names = list(fitted()["ranking"])
    data, start = weights.examples(asked, names), torch.tensor([float(each) for each in fitted()["ranking"].values()])
    best = weights.fit(data, start, torch.ones(len(names)))
    whole = weights.quality(data, best)
    print("On the parts that it was fitted on:")
    _show(whole)
    print("Each feature's weight, and what is lost if the rest are fitted without it: on average, and at most")
    for name, weight, used in zip(names, best.tolist(), 1 - torch.eye(len(names)), strict=True):
        without = weights.quality(data, weights.fit(data, best, used, steps=25))
        losses = {kind: whole[kind][0] - without[kind][0] for kind in whole}
        worst = max(losses, key=losses.__getitem__)
        print(f"  {name:30} {weight:+6.2f}  {fmean(losses.values()):+.3f}  {losses[worst]:+.3f} ({worst[0]})")
    _save(
        ranking={name: round(weight, 2) for name, weight in zip(names, best.tolist(), strict=True)},
        least_fitting_logit=round(weights.least_fitting_logit(data, best), 2),
        relevance=weights.fit_relevance([each for each in asked if "rerank" in each[0].options]),
    )


def _score(services: Services, teams: Sequence[sets.Team]) -> None:
    print("On the parts that were set aside:")
    asked = ((each, asking.ask(services, team, each, top_k=12)) for team in teams for each in team.questions)
    _show(asking.means((each, asking.measures(each, asking.source_ids(found))) for each, found in asked))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ranking", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--score", action="store_true", help="fit nothing, and score what was set aside")
    parser.add_argument("--keep-replies", action="store_true", help="leave the network for replies as it is")
    parser.add_argument("--only", default="", help="only the sets whose names begin so")
    parser.add_argument("--home", type=Path, help="keep the index here, so that the next run embeds nothing")
    given = parser.parse_args()
    teams = [each for each in sets.teams(given.folder, fitting=not given.score) if each.name.startswith(given.only)]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAG_HOME"] = str(home := given.home or Path(scratch))
        settings = load_settings(_env_file=None)
        try:
            asking.index(teams, home)
            with closing(Services(settings)) as services:
                if not (given.score or given.keep_replies):
                    _fit_replies(services, next(given.folder.glob("talk/*-train")))
                (_score if given.score else _fit_ranking)(services, teams)
        finally:
            stop_servers(settings)


if __name__ == "__main__":
    main()
