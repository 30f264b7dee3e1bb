import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.registry import Extractor
from tests.support.files import pdf_bytes

OWN = "application/x-own"


@pytest.fixture
def reading_with(make_pool, tmp_path):
    def make(function, **settings):
        extractor = Extractor()
        extractor.register(OWN, function)
        pool = make_pool(extractor, **settings)

        def read(content="good"):
            (tmp_path / content).write_text(content)
            return pool.extract(tmp_path / content, OWN, lambda share: None).blocks[0].text.strip()

        return read

    return make


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_function_may_be_async_and_return_text_blocks_or_an_extraction(reading_with):
    results = {b"text": "one", b"blocks": [Block("two\0")], b"whole": Extraction((Block("three"),)), b"bad": 4}

    async def function(data):
        await asyncio.sleep(0)
        return results[data]

    read = reading_with(function)
    assert [read("text"), read("blocks"), read("whole")] == ["one", "two", "three"]
    with pytest.raises(TerminalError, match="returned int"):
        read("bad")


def test_a_child_is_reused_and_replaced_if_it_is_killed_while_idle(reading_with):
    read = reading_with(lambda data: str(os.getpid()))
    first = int(read())
    assert int(read()) == first != os.getpid()
    os.kill(first, signal.SIGKILL)
    assert int(read()) != first


def test_a_closure_that_cannot_be_sent_runs_in_a_forked_child_even_under_an_event_loop(reading_with):
    lock = threading.Lock()

    async def function(data):
        with lock:
            return str(os.getpid())

    async def caller():
        return int(reading_with(function)())

    assert asyncio.run(caller()) != os.getpid()


def test_a_function_that_cannot_be_loaded_in_a_new_process_runs_in_a_forked_child(reading_with):
    class Unloadable:
        def __call__(self, data):
            return "read"

        def __reduce__(self):
            return int, ("not a number",)

    assert reading_with(Unloadable())() == "read"


def test_a_crash_fails_the_file_on_its_third_time_and_spares_the_next(reading_with, tmp_path):
    tally = tmp_path / "tally"

    def function(data):
        if data == b"crash":
            with tally.open("a") as file:
                file.write("x")
        if data == b"crash" or (data == b"once" and tally.exists() and not tally.unlink()):
            os.kill(os.getpid(), signal.SIGKILL)
        return "fine"

    read = reading_with(function)
    with pytest.raises(TerminalError, match="crashed 3 times"):
        read("crash")
    assert tally.read_text() == "xxx"
    assert read("once") == "fine"


def test_a_hang_fails_the_file_and_spares_the_next(reading_with):
    read = reading_with(lambda data: time.sleep(999) if data == b"hang" else "fine", max_extract_stall_seconds=2)
    with pytest.raises(TerminalError, match="RAG_MAX_EXTRACT_STALL_SECONDS"):
        read("hang")
    assert read() == "fine"


def test_memory_over_the_limit_fails_the_file_and_spares_the_next(reading_with):
    def function(data):
        if data == b"hog":
            hoard = b"x" * 200_000_000
            time.sleep(999)
            return str(len(hoard))
        return "fine"

    read = reading_with(function, max_extract_memory_bytes=150_000_000)
    with pytest.raises(TerminalError, match="RAG_MAX_EXTRACT_MEMORY_BYTES"):
        read("hog")
    assert read() == "fine"


def test_an_exception_is_named_without_its_message_and_a_skip_passes_through(reading_with):
    def function(data):
        raise SkipError("empty-text") if data == b"skip" else KeyError("the secret recipe")

    read = reading_with(function)
    with pytest.raises(TerminalError, match="raised KeyError") as raised:
        read()
    assert "recipe" not in str(raised.value)
    with pytest.raises(SkipError, match="empty-text"):
        read("skip")


def test_an_error_in_progress_stops_the_work_and_leaves_no_stale_answer(texts):
    def cancel(share):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        texts("a.pdf", pdf_bytes(["Old."] * 3), progress=cancel)
    assert texts("a.pdf", pdf_bytes(["New."])) == ["New."]


def test_threads_get_their_own_answers(reading_with):
    read = reading_with(lambda data: data.decode())
    names = [f"file{number}" for number in range(12)]
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(read, names)) == names


def test_close_ends_the_children(make_pool, tmp_path):
    extractor = Extractor()
    extractor.register(OWN, lambda data: str(os.getpid()))
    pool = make_pool(extractor)
    (tmp_path / "a").write_text("a")
    worker = int(pool.extract(tmp_path / "a", OWN, print).blocks[0].text)
    pool.close()
    assert eventually(lambda: gone(worker))


def test_a_busy_child_and_its_programs_die_with_a_killed_parent(tmp_path):
    script = """
import os, pathlib, subprocess
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.extraction import isolation, registry
def function(data):
    program = subprocess.Popen(["sleep", "99"])
    pathlib.Path("new").write_text(f"{os.getpid()} {os.getppid()} {program.pid}")
    os.rename("new", "pids")
    sum(range(10**10))  # holds the interpreter, as native code does
registry.default_extractor().register("a/b", function)
isolation.ExtractionPool(registry.default_extractor(), load_settings()).extract(pathlib.Path("a"), "a/b", print)
"""
    (tmp_path / "a").write_text("a")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as parent:
        started = eventually((tmp_path / "pids").exists)
        parent.kill()
    assert started
    assert eventually(lambda: all(gone(int(pid)) for pid in (tmp_path / "pids").read_text().split()))
