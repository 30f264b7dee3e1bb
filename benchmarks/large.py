"""Publishes and deletes in a large index. It was filled with a free embedder; the real model embeds what is timed."""

from benchmarks import traffic
from benchmarks.bench import Bench
from benchmarks.tables import Figures

_TARGET_SECONDS = 2


def measure(bench: Bench) -> Figures:
    bench.growing.grow_to(bench.sizes.messages[-1])
    dev = bench.growing.with_real_model()
    stored = dev.rows()
    return traffic.watch(dev, traffic.steady(bench, dev)) | {"stored": stored}


def report(figures: Figures) -> str:
    return f"{traffic.report(figures, _TARGET_SECONDS)} It held {figures['stored']:,} messages."
