"""Times a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Timed:
    started: float
    seconds: float
    peak_mib: float
    output: str


def timed(command: Sequence[object], variables: Mapping[str, str]) -> Timed:
    """Peak memory is that of the process or of its largest child. A process that fails is an error, not a figure."""
    arguments = list(map(str, command))
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+", errors="replace") as errors:
        started, clock = time.time(), time.perf_counter()
        with subprocess.Popen(arguments, stdout=output, stderr=errors, env={**os.environ, **variables}) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - clock
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{' '.join(arguments)} failed:\n{output.read()[-1000:]}\n{errors.read()[-3000:]}")
        return Timed(started, seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read())
