"""An index of an older recipe is built again with no command, whatever stops that on the way."""

import threading
from unittest.mock import patch

import pytest

from rag_ingest_dagster.domain.clock import HOUR, now
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.generations import GenerationState, Recipe
from rag_ingest_dagster.domain.work import Queue
from rag_ingest_dagster.engine.migration import migration_due
from rag_ingest_dagster.engine.tracking import latest
from rag_ingest_dagster.indexing.generations import swap
from rag_ingest_dagster.indexing.generations.build import reindex_notice
from rag_ingest_dagster.upkeep.audit import audit
from rag_ingest_dagster.upkeep.migration import migrate
from rag_ingest_dagster.upkeep.operations import perform_requests, promote, reindex, rollback
from tests.support.events import deleted, doc, message
from tests.support.recipes import with_recipe

EVENTS = [doc("pears", "Keep pears cold", title="Pears"), message("m", "Tuesday", author_name="Ada")]


def older(home, version):
    with_recipe(home, version).ingest(*EVENTS)
    return home


def test_the_second_recipe_answers_and_takes_events_and_its_migration_keeps_the_build_and_embeds_nothing(home):
    home = older(home, 2).reopened(embed_model="fake-32", chunk_tokens=99)
    before, seen = home.ledger.generations.live(), []

    def meanwhile(stage, *_):
        if stage == "Filling" and not seen:
            seen.append(home.search("tuesday")[0])
            home.ingest(message("late", "Friday"), deleted("doc", "pears", at=9))
            seen.append(home.search("friday")[0])

    home.runner.on_progress = meanwhile
    perform_requests(home.runner)
    live = home.ledger.generations.live()
    assert (seen, home.embedder.embedded) == (["m", "late"], ["Friday"])
    assert (live.outdated, live.model, live.chunk_tokens) == (False, before.model, before.chunk_tokens)
    assert (
        set(home.texts()),
        audit(home.ledger, home.services.lake, home.services.vectors, home.services.graph).total,
    ) == ({"m", "late"}, 0)
    assert (latest(home.ledger, "reindex").actor, migration_due(home.ledger)) == ("upgrade", False)
    home.close()


def test_a_migration_gives_todays_keywords_and_names(home):
    with (
        patch("rag_ingest_dagster.indexing.steps.normalize.describe.names_in", return_value=("Tom", "Weller")),
        patch("rag_ingest_dagster.stores.vectors.rows.keywords_of", lambda chunk: chunk.text.lower()),
    ):
        with_recipe(home, 2).ingest(message("m", "@Tom Weller немає води"))
    assert [home.search(word, mode="keyword") for word in ("води", "водою")] == [["m"], []]
    home = home.reopened()
    perform_requests(home.runner)
    assert (home.search("водою", mode="keyword"), home.embedder.embedded) == (["m"], [])
    assert {far[1] for _, _, far in home.edges() if far[0] == "Entity"} == {"tom weller"}
    home.close()


def test_any_later_recipe_starts_one_too_as_a_run_that_a_sensor_asks_for(home):
    home.ingest(*EVENTS)
    assert not migration_due(home.ledger)
    version = home.ledger.generations.live().recipe.version + 1
    with (
        patch("rag_ingest_dagster.domain.generations.RECIPE_VERSION", version),
        patch("rag_ingest_dagster.stores.vectors.schema.RECIPE_VERSION", version),
        patch("rag_ingest_dagster.indexing.storage.Recipe", lambda chunker: Recipe(version, chunker)),
    ):
        assert "upgrading" in reindex_notice(home.services)
        (request,) = [each for each in home.tick("nats_sensor") if each.job_name == "reindex"]
        assert home.launch(request).success
        assert (home.ledger.generations.live().recipe.version, reindex_notice(home.services)) == (version, None)


def test_the_first_recipe_says_upgrading_loses_what_is_removed_and_is_then_dropped(home):
    older(home, 1).capture(deleted("message", "m", at=9), doc("pears", "New text", at=9, visibility="team"))
    with patch.object(home.services, "embedder", side_effect=AssertionError):
        home.runner.drain([Queue.REMOVALS])
    assert [(chunk.text, chunk.visibility) for chunk in home.chunks()] == [("Keep pears cold", "team")]
    with pytest.raises(TransientError, match="upgrading"):
        home.search("pears")

    perform_requests(home.runner)
    assert (home.search("text", visibilities=("team",)), home.texts()) == (["pears"], {"pears": ["New text"]})
    assert home.services.vectors.collections() == [home.ledger.generations.live().name]


def test_no_generation_that_cannot_be_read_becomes_live_again(home):
    first = older(home, 1).ledger.generations.live()
    with patch.object(swap, "_drop_surplus"):
        migrate(home.runner)
    with pytest.raises(SetupError, match="cannot read"):
        rollback(home.runner)
    home.ledger.generations.set_state(first.name, GenerationState.READY)
    with pytest.raises(SetupError, match="cannot read"):
        promote(home.runner)


def test_a_failed_migration_is_tried_again_after_a_pause(home):
    older(home, 2)
    with patch.object(swap, "begin", side_effect=TransientError("the model is away")):
        perform_requests(home.runner)
    perform_requests(home.runner)
    assert (latest(home.ledger, "reindex").state, home.search("tuesday")[0]) == ("failed", "m")
    with patch("rag_ingest_dagster.engine.migration.now", return_value=now() + HOUR):
        perform_requests(home.runner)
    assert not home.ledger.generations.live().outdated


def test_a_generation_that_waits_for_its_promotion_is_left_alone(home):
    waiting = reindex(older(home, 2).runner, model="fake-32", swap=False, force=True).generation
    perform_requests(home.runner)
    assert (home.ledger.generations.candidate().name, home.ledger.generations.live().outdated) == (waiting, True)


def test_a_caller_waits_for_the_process_that_is_migrating(home):
    older(home, 1)
    with swap.sole_reindex(home.ledger):
        (waiter := threading.Thread(target=migrate, args=[home.runner])).start()
        waiter.join(0.5)
        assert waiter.is_alive() and not home.ledger.generations.candidate()
    waiter.join()
    assert home.search("tuesday")[0] == "m"
