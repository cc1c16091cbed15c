"""Write sample files, with the numbers that they must keep: `python -m saved.write` in tests/.

Samples of a released format are never written again: they are what later releases must open.
"""

import json
import warnings
from pathlib import Path

import numpy as np
from saved.kinds import KINDS, quiet_fit, simulated

from polgp import PolgpWarning
from polgp.storage.archive import VERSION

FOLDER = Path(__file__).parent


def numbers(fit):
    with warnings.catch_warnings(action="ignore", category=PolgpWarning):
        found = {
            "hyperparameters": fit.hyperparameters,
            "llf": fit.llf,
            "params": fit.params,
            "bse": fit.bse,
            "ame": fit.ame(estimand="equal", target="sample").to_frame()[["estimate", "std_error"]],
            "predictions": fit.get_prediction().summary_frame().select_dtypes("float")[:3],
            "elpd": fit.loo().elpd,
        }
    return {name: np.ravel(values).tolist() for name, values in found.items()}


def sample_fit(kind, **changes):
    formula, options = KINDS[kind]
    brief = {"draws": 20, "chains": 1} if "draws" in options else {}
    return quiet_fit(formula, simulated(30), **options | brief | changes)


def write_samples():
    folder, expected = FOLDER / f"version{VERSION}", {}
    folder.mkdir()
    for kind in KINDS:
        fit, name = sample_fit(kind), f"{kind.replace(' ', '_')}.polgp"
        fit.save(folder / name)
        expected[name] = numbers(fit)
    (folder / "numbers.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


if __name__ == "__main__":
    write_samples()
