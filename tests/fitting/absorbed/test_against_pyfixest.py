"""Linear models with absorbed effects against pyfixest. `references.py` stored its results."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from polgp import gp

HERE = Path(__file__).parent
PANEL = pd.read_csv(HERE / "panel.csv")
CASES = list(pd.read_csv(HERE / "references.csv", keep_default_na=False).itertuples(index=False))


@pytest.mark.filterwarnings("ignore:With effects of unit that rest on")
@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(case[:4]))
def test_estimates_errors_and_rows_agree(case):
    options = {"iid": {"cov_type": "posterior"}, "robust": {"cov_type": "robust"}}.get(
        case.errors, {"groups": case.errors.split("+")}
    )
    if case.weights:
        kind = "precision" if case.errors == "iid" else "sampling"
        options |= {"weights": case.weights, "weight_type": kind}
    fit = gp(case.formula, PANEL, case.family, kernel="none", **options)
    assert fit.converged and fit.nobs == case.rows
    assert_allclose(fit.params[["x", "d"]], [case.x, case.d], rtol=0.01)
    assert_allclose(fit.bse[["x", "d"]], [case.se_x, case.se_d], rtol=0.01)
