"""Check that a change to the code leaves the results of many kinds of call as they were.

    python -m benchmarks recorded before.json            # before the change
    python -m benchmarks recorded before.json --compare  # after it

Numbers, printed text, warnings and refusals are all compared. Each result is also saved and loaded.
"""

import argparse
import difflib
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import polgp
from benchmarks.recorded import calls

ROUNDING = 1e-7  # relative to the largest number of a column


def as_record(answer: Any) -> dict[str, Any]:
    if isinstance(answer, str):
        return {"text": answer, "numbers": []}
    if isinstance(answer, polgp.Effects):
        return as_record(answer.to_frame()) | {"text": str(answer)}
    frame = pd.DataFrame(answer)
    numbers = frame.select_dtypes("number").to_numpy(float).T.tolist()
    return {"text": str(list(frame.columns)), "numbers": numbers}


def attempt(call: Callable[[], Any]) -> tuple[Any, str]:
    """The answer or else the refusal, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer = call()
        except polgp.PolgpError as error:
            answer = f"{type(error).__name__}: {error}"
    return answer, "\n".join(f"{own.category.__name__}: {own.message}" for own in caught)


def reloaded(result: Any) -> str:
    with tempfile.TemporaryDirectory() as folder:
        result.save(path := Path(folder, "result.polgp"))
        return str(polgp.load(path).summary())


def record(name: str, data: pd.DataFrame) -> dict[str, Any]:
    function, formula, options = calls.DESIGNS.get(name) or (polgp.gp, *calls.FITS[name])
    questions = calls.OF_DESIGNS if name in calls.DESIGNS else calls.OF_EVERY_FIT
    questions = questions | {"loaded": reloaded}
    if name in calls.CLOSELY:
        questions |= calls.OF_SOME_FITS
    if name in calls.BRIEFLY:
        questions = {label: questions[label] for label in ("summary", "predictions", "loo")}
    result, warned = attempt(lambda: function(formula, data, progress=False, **options))
    found = {"warnings": as_record(warned)}
    if isinstance(result, str):
        return found | {"refusal": as_record(result)}
    for label, question in questions.items():
        answer, warned = attempt(partial(question, result))
        found[label], found[f"{label} warnings"] = as_record(answer), as_record(warned)
    return found


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    if before.keys() != after.keys():
        return [f"was {before.get('refusal', 'a fit')}, is {after.get('refusal', 'a fit')}"]
    found = []
    for label, old in before.items():
        lines = difflib.ndiff(old["text"].splitlines(), after[label]["text"].splitlines())
        found += [f"{label}: {line}" for line in lines if line[0] in "+-"]
        was, now = np.array(old["numbers"]), np.array(after[label]["numbers"])
        if was.shape != now.shape or (np.isfinite(was) != np.isfinite(now)).any():
            found.append(f"{label}: the shape or the blanks changed")
        elif was.size:
            was, now = (np.nan_to_num(own, posinf=0, neginf=0) for own in (was, now))
            gap = np.max(np.abs(now - was) / (np.abs(was).max(axis=1, keepdims=True) + 1e-3))
            found += [f"{label}: numbers moved by {gap:.1e}"] if gap > ROUNDING else []
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*calls.FITS, *calls.DESIGNS]
    parser.add_argument("file", type=Path)
    parser.add_argument("--compare", action="store_true")
    parser.add_argument("--calls", nargs="+", choices=names, default=names, metavar="NAME")
    options, data, found, changed = parser.parse_args(), calls.simulated(), {}, 0
    before = json.loads(options.file.read_text()) if options.compare else {}
    for name in options.calls:
        start = time.process_time()
        found[name] = record(name, data)
        if not options.compare:
            print(f"{name:26}{time.process_time() - start:6.2f} s")
        elif lines := changes(before[name], found[name]):
            changed += 1
            print(name, *lines, sep="\n    ")
    if options.compare:
        print(f"{changed} of {len(found)} calls changed, in {time.process_time():.0f} CPU seconds.")
        sys.exit(changed > 0)
    options.file.write_text(json.dumps(found))
