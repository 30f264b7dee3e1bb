"""What an operator sees of a reindex, while it runs and after it has stopped."""

import pytest

from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.health.generations import list_generations
from rag_ingest_dagster.health.listing import count_by_status
from rag_ingest_dagster.indexing.generations.progress import reindex_state
from rag_ingest_dagster.upkeep.operations import discard, promote, reindex, rollback
from tests.indexing.generations.test_reindex import corpus
from tests.support.events import doc
from tests.support.home import STEPS


def conditions(home):
    return [each["condition"] for each in list_generations(home.ledger)]


def test_documents_stay_ready_while_the_reindex_has_a_progress_of_its_own(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.indexing.steps.embed._FIRST_SLICE", 5)
    monkeypatch.setattr("rag_ingest_dagster.indexing.steps.embed._LARGEST_SLICE", 5)
    home.ingest(*corpus(40))
    # With a finder of names of one's own, a reindex folds every document again, and this one changes them all.
    home = home.reopened({"entities": lambda text: ["Cider Guild"]})
    percents, seen = [], set()

    def look(*_):
        percents.append(reindex_state(home.ledger).percent)
        seen.add((count_by_status(home.ledger)["Indexed"], home.pending, frozenset(home.statuses().values())))

    def watch(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: (look(), original(*given))[1])

    watch(home.services.embedder_named("fake-96"), "embed_documents")
    watch(home.services.vectors, "upsert")
    watch(home.services.graph, "write")
    home.runner.on_progress = look
    assert reindex(home.runner, model="fake-96").swapped
    assert seen == {(40, 0, frozenset({("Indexed", None)}))}
    steps = [after - before for before, after in zip(percents, [*percents[1:], 100], strict=True)]
    assert (percents[0], min(steps), max(steps) <= 20) == (0, 0, True), percents
    assert (reindex_state(home.ledger), tracking.latest(home.ledger, "reindex").state) == (None, "succeeded")


def test_an_edit_during_a_reindex_does_wait(home, monkeypatch):
    home.ingest(*corpus(3))
    embedder, seen = home.services.embedder_named("fake-96"), []
    embed = embedder.embed_documents

    def editing(texts):
        if not seen:
            home.capture(doc("d0", "edited", at=5))
            home.run(*STEPS[:4])
            seen.append((home.pending, home.statuses()["d0"][0], home.statuses()["d1"][0]))
        return embed(texts)

    monkeypatch.setattr(embedder, "embed_documents", editing)
    reindex(home.runner, model="fake-96")
    assert seen == [(1, "Pending", "Indexed")]


def test_each_way_to_stop_shows_its_cause_and_the_way_on(make_home, monkeypatch):
    home = make_home(partition_events=20)
    home.ingest(*corpus(40))

    def stop_with(error, **patches):
        def halfway(stage, done, _):
            if stage == "Filling" and reindex_state(home.ledger).done == 20:
                raise error

        with monkeypatch.context() as patched, pytest.raises(type(error)):
            patched.setattr(home.runner, "on_progress", halfway)
            for name, value in patches.items():
                patched.setattr(tracking, name, value)
            reindex(home.runner, model="fake-2", chunk_tokens=8192, swap=False)
        state = reindex_state(home.ledger)
        assert (state.done, state.total, state.needs_attention, conditions(home)[1]) == (20, 40, True, state.state)
        assert state.remedy.startswith("`rag-ingest reindex --model fake-2 --chunk-tokens 8192 --no-swap` resumes it")
        return state.state, state.cause

    assert stop_with(IngestError("Milvus is away")) == ("failed", "Milvus is away")
    assert stop_with(ValueError("some text")) == ("failed", "ValueError; the log has the traceback")
    assert stop_with(KeyboardInterrupt()) == ("terminated", tracking.TERMINATED)
    # A process that is killed records nothing.
    assert stop_with(KeyboardInterrupt(), end=lambda *_: None) == ("interrupted", tracking.DIED)
    with pytest.raises(SetupError, match="not finished; `rag-ingest reindex --model fake-2"):
        promote(home.runner)

    assert reindex(home.runner, model="fake-2", chunk_tokens=8192).held
    state, held = reindex_state(home.ledger), list_generations(home.ledger)[1]
    assert (state.state, "nDCG@10" in state.cause, "promote --force" in state.remedy) == ("held", True, True)
    assert (held["chunk_tokens"], held["chunk_tokens_asked"]) == (512, 8192)

    live = home.ledger.generations.live().name
    with pytest.raises(SetupError, match="is live"):
        discard(home.runner, live)
    assert discard(home.runner) == held["name"]
    assert (reindex_state(home.ledger), home.services.vectors.collections()) == (None, [live])
    with pytest.raises(SetupError, match="no generation waits"):
        discard(home.runner)


def test_a_reindex_that_is_stopped_within_a_batch_keeps_its_count(home, monkeypatch):
    monkeypatch.setattr("rag_ingest_dagster.indexing.steps.embed._FIRST_SLICE", 5)
    home.ingest(*corpus(10))
    embedder, seen = home.services.embedder_named("fake-96"), []
    embed = embedder.embed_documents

    def stopping(texts):
        if embedder.embedded:
            seen.append(reindex_state(home.ledger).done)
            raise KeyboardInterrupt
        return embed(texts)

    monkeypatch.setattr(embedder, "embed_documents", stopping)
    with pytest.raises(KeyboardInterrupt):
        reindex(home.runner, model="fake-96")
    state = reindex_state(home.ledger)
    assert (state.state, [state.done], 4 <= state.done <= 5) == ("terminated", seen, True)


def test_a_reindex_whose_model_does_not_load_shows_until_it_is_given_up(home, monkeypatch):
    def missing(name):
        raise SetupError(f"there is no model {name}")

    home.ingest(*corpus(1))
    monkeypatch.setattr(home.services, "embedder_named", missing)
    with pytest.raises(SetupError):
        reindex(home.runner, model="a model")
    state = reindex_state(home.ledger)
    assert (state.state, state.generation, state.cause) == ("failed", None, "there is no model a model")
    assert "--model 'a model'" in state.remedy
    assert (discard(home.runner), reindex_state(home.ledger)) == (None, None)


def test_a_reindex_that_fails_is_not_hidden_by_a_generation_that_is_ready(home, monkeypatch):
    def fails(target, **options):
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            patch.setattr(target, None)
            reindex(home.runner, swap=False, **options)
        state = reindex_state(home.ledger)
        assert (state.state, state.needs_attention, conditions(home)[-1]) == ("failed", True, "ready")
        return state

    home.ingest(*corpus(1))
    first = home.ledger.generations.live().name
    reindex(home.runner)
    ready = reindex(home.runner, swap=False).generation
    state = fails("tests.support.home.StrictServices.embedder_named", model="absent")
    assert (state.generation, "--model absent" in state.remedy) == (None, True)
    assert (discard(home.runner), reindex_state(home.ledger).state) == (None, "ready")

    assert "the one before" in reindex_state(home.ledger).cause
    rollback(home.runner)
    assert reindex_state(home.ledger).cause.startswith(f"judged before {first} became live")
    assert fails("rag_ingest_dagster.upkeep.operations.judge").generation == ready
    promote(home.runner)
    assert reindex_state(home.ledger) is None
