"""Publishes and deletes while the same team's long PDF is read, embedded and written."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import traffic
from benchmarks.bench import Bench
from benchmarks.dev import wait
from benchmarks.tables import Figures
from tests.support.files import pdf_bytes

_TARGET_SECONDS = 2
_PAGE_WORDS = 400


def _long_pdf(bench: Bench) -> bytes:
    """No two pages are alike, or the cache of vectors would spare them."""
    words = [word for page in bench.pages for word in page.read_text("utf-8").split() if word.isalpha()]
    latin, chance = [word for word in words if word.isascii()] or ["word"], random.Random(0)
    return pdf_bytes([" ".join(chance.choices(latin, k=_PAGE_WORDS)) for _ in range(bench.sizes.pdf_pages)])


def measure(bench: Bench) -> Figures:
    dev = bench.dev
    plan = traffic.steady(bench, dev)
    with httpx.Client(base_url=dev.api_url, headers=dev.authorization, trust_env=False, timeout=60) as api:

        def state() -> Figures:
            return api.get("/documents/long.pdf").raise_for_status().json()

        def seconds_to_index() -> float:
            started = time.monotonic()
            wait("the PDF", lambda: state()["status"] not in ("Pending", "Processing"))
            return time.monotonic() - started

        api.post("/documents", files={"file": ("long.pdf", _long_pdf(bench), "application/pdf")}).raise_for_status()
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(seconds_to_index)
            stream = traffic.watch(dev, plan, going_on=lambda: not reading.done())
        if (ended := state())["status"] != "Indexed":
            raise RuntimeError(f"the PDF is {ended['status']}: {ended['reason']}")
    return stream | {"pages": bench.sizes.pdf_pages, "chunks": ended["chunks"], "pdf_seconds": reading.result()}


def report(figures: Figures) -> str:
    return (
        f"{traffic.report(figures, _TARGET_SECONDS)}\n\nThe {figures['pages']} pages made {figures['chunks']:,} chunks "
        f"in {figures['pdf_seconds']:.0f} s. Events were sent only during that time."
    )
