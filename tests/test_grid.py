"""Every combination of choices works throughout, or is refused by name before any computing."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from surveys import survey

import polgp
from polgp.latent.conditional import Conditional

DATA = survey(30)
OUTCOMES = {
    "gaussian": "y",
    "student_t": "y",
    "binomial": "vote",
    "poisson": "count",
    "negbinomial": "count",
    "ordinal": "rating",
}
# Each feature's right-hand side and arguments.
FEATURES = {
    "plain": ("x + d", {}),
    "weights": ("x + d", {"weights": "w"}),
    "noise": ("x + d", {"noise": "~ z"}),
    "monotone": ("x + d", {"monotone": {"x": "increasing"}}),
    "intercepts": ("x + offset(log(w)) + (1 | state)", {}),
    "panel": ("d + gp(x) + gp(x, by=party)", {}),
    "seasonal": ("gp(x, kernel='periodic', period=3) + gp(x):gp(z)", {}),
    "sphere": ("x + gp(lon, lat, distance='sphere')", {}),
}
CHOICES = [
    list(OUTCOMES),
    ["anova", "se", "matern52", "matern32", "exponential", "none"],
    ["auto", "exact", "lowrank", "hsgp"],
    ["map", "ml", "integrate", "mcmc"],
    ["laplace", "ep", "vi"],
    ["auto", "posterior", "robust", "cluster"],
]


class Cell(NamedTuple):
    family: str
    kernel: str
    approx: str
    method: str
    latent: str
    cov_type: str
    feature: str

    def refusal(self):
        """Words of which the error must hold one, or none if the cell must work."""
        rules = {
            "latent=": self.method == "mcmc" and self.latent != "laplace",
            "noise=": self.feature == "noise" and OUTCOMES[self.family] != "y",
            "kernel='none'": self.kernel == "none" and "gp(" in FEATURES[self.feature][0],
            "kernel='anova'": self.kernel == "anova"
            and (self.approx != "auto" or "gp(" in FEATURES[self.feature][0]),
            "exponential": self.kernel == "exponential" and self.feature == "monotone",
            "student_t": self.family == "student_t" and self.latent != "laplace",
            "monotone=": self.feature == "monotone"
            and self.method == "mcmc"
            and self.family != "gaussian",
        }
        return "|".join(words for words, applies in rules.items() if applies)

    def fit(self):
        right, arguments = FEATURES[self.feature]
        arguments = arguments | self._asdict() | {"draws": 20, "chains": 2}
        del arguments["feature"]
        groups = "state" if self.cov_type == "cluster" else None
        return polgp.gp(f"{OUTCOMES[self.family]} ~ {right}", DATA, groups=groups, **arguments)


def covering(cells):
    """Few cells, chosen greedily, that hold every pair of choices that any of them holds."""
    codes = {}
    pairs = np.array(
        [[codes.setdefault(p, len(codes)) for p in combinations(enumerate(c), 2)] for c in cells]
    )
    wanted, chosen = np.ones(len(codes), dtype=bool), []
    while wanted.any():
        best = wanted[pairs].sum(axis=1).argmax()
        wanted[pairs[best]] = False
        chosen.append(cells[best])
    return chosen


def pytest_generate_tests(metafunc):
    cells = [Cell(*choices) for choices in product(*CHOICES, FEATURES)]
    # A refusal with one cause shows that the cause is enough.
    refused = [cell for cell in cells if cell.refusal() and "|" not in cell.refusal()]
    chosen = covering([cell for cell in cells if not cell.refusal()]) + covering(refused)
    if metafunc.config.getoption("--full-grid"):
        chosen += [cell for cell in cells if cell.feature == "plain"]
    metafunc.parametrize("cell", list(dict.fromkeys(chosen)), ids="-".join)


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cell(cell, tmp_path, monkeypatch):
    if cell.refusal():
        monkeypatch.setattr(Conditional, "__init__", lambda *_, **__: pytest.fail("It computed."))
        with pytest.raises(polgp.OptionError, match=cell.refusal()):
            cell.fit()
        return
    fit, new = cell.fit(), DATA.iloc[:4]
    summary = str(fit.summary())
    assert "Average marginal effects" in summary and "nan" not in summary.split()
    effects = fit.ame("x").to_frame()
    assert np.isfinite(effects.select_dtypes("number")).all(axis=None)
    assert ((effects.conf_low < effects.conf_high) & (effects.std_error > 0)).all()
    predicted, loo = fit.predict(new), fit.loo()
    assert np.isfinite(predicted).all(axis=None)
    assert np.isfinite(loo.pointwise).all() and loo.elpd < loo.lpd
    fit.save(tmp_path / "fit.polgp")
    loaded = polgp.load(tmp_path / "fit.polgp")
    assert_allclose(loaded.ame("x").conf_int(), effects[["conf_low", "conf_high"]], atol=1e-8)
    assert_allclose(loaded.predict(new), predicted, atol=1e-8)
