"""What the benchmarks share: the results folder, the hardware line and Markdown tables."""

import os
import platform
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from warnings import WarningMessage

RESULTS = Path(__file__).parents[1] / "results"


def hardware() -> str:
    """Describe this (Linux) machine in one line."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{next(names, platform.machine())}, {len(os.sched_getaffinity(0))} cores, "
        f"{memory:.0f} GiB, Python {platform.python_version()}"
    )


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table; a missing entry is left blank."""
    if not rows:
        return
    columns = list(dict.fromkeys(column for row in rows for column in row))
    body = [[str(row.get(column, "")) for column in columns] for row in rows]
    print(f"\n### {title}\n")
    for cells in [columns, ["---"] * len(columns), *body]:
        print("| " + " | ".join(" ".join(c.replace("|", r"\|").split()) for c in cells) + " |")


def warning_texts(caught: Iterable[WarningMessage]) -> list[str]:
    """Each distinct warning once, as "Category: message"."""
    return sorted({f"{warning.category.__name__}: {warning.message}" for warning in caught})


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
