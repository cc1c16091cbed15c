import re

import numpy as np
import pytest
import statsmodels.formula.api as smf

from polgp import gp


def field(fit, name):
    return re.search(rf"{name}: +(.+?)(  |\n)", str(fit.summary()))[1]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("vote ~ x + party", {"family": "binomial"}, ["vote (yes = 1)", "Lab - Con"]),
        ("answer ~ x + party", {"family": "ordinal"}, ["lo < mid < hi", "cutpoint[2]"]),
        ("events ~ x", {"family": "negbinomial", "weights": "age"}, ["dispersion", "design-based"]),
        ("y ~ x", {"method": "integrate"}, ["integrated", " sd "]),
        ("y ~ x", {"noise": "~ gp(z)"}, ["noise.sigma_f"]),
        (
            "y ~ age",
            {"monotone": {"age": "increasing"}},
            ["age increasing", "ignore the constraint"],
        ),
        ("y ~ x", {"kernel": "se", "mean": "zero", "hyperparameters": {"sigma_y": 0.3}}, ["fixed"]),
        (
            "y~gp(day,kernel='periodic',period=365.25):gp(age,kernel='matern52',by=party)+gp(x,z)",
            {},
            ["periodic, matern52, se"],
        ),
    ],
)
@pytest.mark.usefixtures("brief_sampling")
def test_summary_says_what_was_fitted_within_80_columns(people, formula, options, words):
    text = str(gp(formula, people, **options).summary())
    assert max(map(len, text.splitlines())) <= 80
    assert [word for word in words if word not in text] == []
    assert not re.search(r"\bnan\b", text)


def test_header_of_a_linear_model_agrees_with_least_squares(people):
    data = people.assign(z=people.z.mask(np.arange(len(people)) < 4))
    fit = gp("y ~ x + z + party", data, kernel="none")
    assert field(fit, "R-squared") == f"{smf.ols('y ~ x + z + party', data).fit().rsquared:.3f}"
    assert field(fit, "Effective df") == "5.0"
    assert (field(fit, "Rows used"), field(fit, "Rows dropped")) == ("86", "4")


def test_a_factor_of_many_levels_is_named_but_not_listed(people):
    data = people.assign(town=[f"t{i % 30}" for i in range(len(people))])
    text = str(gp("y ~ gp(x) + town", data).summary())
    assert "many levels: town" in text
    assert "t17" not in text
