import io
from types import SimpleNamespace

import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from polgp import datasets
from polgp.effects.table import table
from polgp.errors import OptionError

WELLS = datasets.load("wells").assign(switch=lambda frame: (frame.switch == "yes").astype(int))
FRAME = pd.DataFrame(
    {
        "term": ["distance", "association"],
        "contrast": ["dy/dx", "yes - no"],
        "estimate": [-0.00002, -0.0281],
        "std_error": [0.000004, 0.0173],
        "statistic": [-5.0, -1.62],
        "p_value": [6e-7, 0.104],
        "conf_low": [-0.000028, -0.062],
        "conf_high": [-0.000012, 0.0058],
        "nobs": 3020,
    }
)
EFFECTS = SimpleNamespace(to_frame=lambda: FRAME, nobs=3020)
FIT = SimpleNamespace(
    ame=lambda: EFFECTS, nobs=3020, loo=lambda: SimpleNamespace(elpd=-1952.34, se=16.01)
)


def line(report, start):
    (found,) = [text for text in str(report).splitlines() if text.strip().startswith(start)]
    return found.replace(start, "", 1).split()


def test_all_kinds_of_model_share_rows():
    logit = smf.logit("switch ~ distance + C(association)", WELLS).fit(disp=0)
    dummies = pd.get_dummies(WELLS[["distance", "association"]], drop_first=True, dtype=float)
    arrays = sm.Logit(WELLS.switch, sm.add_constant(dummies)).fit(disp=0)
    report = table({"Arrays": arrays, "Logit": logit, "GP": FIT}, labels={"distance": "Metres"})
    difference, slope = logit.get_margeff(dummy=True).margeff
    assert line(report, "Metres") == [f"{slope:.5f}"] * 2 + ["-2.00e-05"]
    assert line(report, "association: yes - no") == [f"{difference:.4f}"] * 2 + ["-0.0281"]
    assert line(report, "N ") == ["3020"] * 3
    *logits, gp = map(float, line(report, "elpd (LOO)"))
    assert gp == -1952.3
    assert logits == pytest.approx([-logit.aic / 2] * 2, abs=0.2)


def test_stars_and_digits():
    report = table({"a": EFFECTS}, stars=(0.01, 0.2), digits=2)
    assert line(report, "distance") == ["-2e-05**"]
    assert line(report, "association: yes - no") == ["-0.03*"]
    assert "* p < 0.2, ** p < 0.01." in str(report)
    assert "elpd" not in str(report)


def test_subgroups_get_their_own_rows():
    by = pd.concat([FRAME.assign(sex="F"), FRAME.assign(sex="M", estimate=7.0)])
    report = table({"all": FIT, "by": SimpleNamespace(to_frame=lambda: by, nobs=3020)})
    assert line(report, "yes - no, sex = M") == ["7.000"]
    assert "not available for by" in " ".join(str(report).split())


def test_many_models_stay_within_80_columns():
    text = str(table({f"Gaussian process number {i}": FIT for i in range(9)}, stars=True))
    assert max(map(len, text.splitlines())) <= 80
    assert text.count("-0.0281") == 9


def test_csv_is_long_and_unrounded():
    frame = pd.read_csv(io.StringIO(table({"a": FIT, "b": EFFECTS}).as_csv()))
    assert list(frame.model) == ["a", "a", "b", "b"]
    assert frame.elpd[0] == -1952.34


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([FIT], {}, "headings"),
        ({}, {}, "headings"),
        ({"a": FRAME}, {}, "Model 'a'.*not DataFrame"),
        ({"a": smf.ols("switch ~ distance", WELLS)}, {}, r"fit\(\) first"),
        ({"a": smf.rlm("arsenic ~ distance", WELLS).fit()}, {}, "RLM is not supported"),
        ({"a": FIT}, {"stars": (5, 1)}, "stars"),
        ({"a": FIT}, {"digits": -1}, "digits"),
        ({"a": FIT}, {"labels": ["x"]}, "labels"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(OptionError, match=message):
        table(models, **options)
