"""Markdown tables."""

from collections.abc import Iterable, Sequence
from typing import Any

Figures = dict[str, Any]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def verdicts(*rows: tuple[str, str, str, bool]) -> str:
    """Each row is a measure, its figure, its target, and whether that is met."""
    return table(["Measure", "Figure", "Target", "Met"], [(*row, "yes" if met else "**no**") for *row, met in rows])


def listed(seconds: Iterable[float], digits: int = 1) -> str:
    return ", ".join(f"{each:.{digits}f}" for each in seconds)
