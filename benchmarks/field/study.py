"""Held-out deviance and time on real regressions, beside a GLM, mgcv and LightGBM.

    python -m benchmarks field
    python -m benchmarks field --cases tune --tools polgp --set kernel=se --repeats 0
    python -m benchmarks field --report

Jobs run one at a time. Each case and tool is saved as it finishes, and replaces only itself.
"""

import argparse
import json
import os
import sys
import warnings
from functools import partial
from typing import Any
from urllib.parse import quote

from benchmarks.field.report import report
from benchmarks.field.tools import TOOLS, Tool, held_out_deviance
from benchmarks.shared.options import add_saving, parser_with_settings, variant
from benchmarks.shared.regressions import CASES, Case
from benchmarks.shared.reporting import hardware, warning_texts


def measure(case: Case, tool: Tool, repeats: int) -> dict[str, Any]:
    record = {"rows": len(case.load()), "hardware": hardware(), "load": os.getloadavg()[0]}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            predictions, seconds = tool(case, repeats)
            record |= {"deviance": held_out_deviance(case, predictions), "seconds": seconds}
        except Exception as error:  # shown in the report, where it misses the targets
            record["failure"] = f"{type(error).__name__}: {error}"
    return record | {"warnings": warning_texts(caught)}


def parse_options() -> argparse.Namespace:
    parser = parser_with_settings(__doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=[*CASES, "tune", "confirm"], default=list(CASES))
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    add("--repeats", type=int, default=3, help="timed fits on all rows; 0 skips the timing")
    add_saving(parser)
    options = parser.parse_args()
    options.cases = [name for name, case in CASES.items() if {name, case.role} & {*options.cases}]
    return options


def main() -> None:
    options = parse_options()
    folder = options.out / "field"
    folder.mkdir(parents=True, exist_ok=True)
    tools = {name: TOOLS[name] for name in options.tools}
    if "polgp" in tools:
        settings = dict(options.set)
        tools[variant(settings)] = partial(tools.pop("polgp"), **settings)

    for name in [] if options.report else options.cases:
        for label, tool in tools.items():
            record = {"case": name, "tool": label} | measure(CASES[name], tool, options.repeats)
            (folder / f"{name}.{quote(label, safe='=')}.json").write_text(json.dumps(record))
            print(name, label, record.get("failure", "done"), file=sys.stderr)

    paths = [path for name in options.cases for path in sorted(folder.glob(f"{name}.*.json"))]
    if not paths:
        sys.exit(f"{folder} holds no results for these cases.")
    report([json.loads(path.read_text()) for path in paths])
