"""One team's messages, published just after another team's flood. The real model embeds both."""

from itertools import islice

from benchmarks import traffic
from benchmarks.bench import Bench
from benchmarks.tables import Figures, listed, table, verdicts

_FLOODER = "flood"
_TARGET_SECONDS = 5


def measure(bench: Bench) -> Figures:
    """It leaves the flood unfinished, so no section may follow it in this `dev`."""
    dev, sizes = bench.dev, bench.sizes
    dev.wait_until_idle()
    dev.publish([message | {"team_id": _FLOODER} for message in islice(bench.messages, sizes.flood)])
    probes = []
    for message in islice(bench.messages, sizes.single_messages):
        in_stream = dev.in_stream()
        [seconds] = traffic.delays(traffic.watch(dev, [(0, message)]), message["event_type"])
        probes.append({"in_stream": in_stream, "seconds": seconds, "overtaken": sizes.flood - dev.rows(_FLOODER)})
    return {"flood": sizes.flood, "probes": probes}


def report(figures: Figures) -> str:
    probes = figures["probes"]
    slowest = max(probe["seconds"] for probe in probes)
    measured = f"A message behind another team's {figures['flood']:,}, slowest of {len(probes)}"
    rows = [
        ("The flood's messages still in the stream when it was sent", ", ".join(str(p["in_stream"]) for p in probes)),
        ("Searchable after, s", listed((probe["seconds"] for probe in probes), digits=2)),
        ("The flood's messages not yet searchable then", ", ".join(str(probe["overtaken"]) for probe in probes)),
    ]
    judged = verdicts((measured, f"{slowest:.2f} s", f"{_TARGET_SECONDS} s", slowest <= _TARGET_SECONDS))
    return f"{judged}\n\n{table(['', 'Each message in turn'], rows)}"
