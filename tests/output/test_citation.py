import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import polgp
from polgp import gp

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
STATES = polgp.datasets.load("fatalities")


@pytest.mark.parametrize(
    ("formula", "options", "said", "unsaid"),
    [
        (
            "spirits ~ beertax",
            {},
            ["336 observations", "ANOVA", "weighted residuals", "HC3 + prior"],
            ["Laplace", "approximated", "subset"],
        ),
        (
            "spirits ~ gp(unemp)",
            {"approx": "hsgp", "subset": "year > 1982"},
            ["288 observations", "left out 48 rows", "approximated (HSGP"],
            ["missing"],
        ),
        (
            "jail ~ unemp",
            {"family": "binomial", "kernel": "none", "link": "probit"},
            ["probit link", "1 could not", "by maximum likelihood", "P(jail = yes)"],
            ["Gaussian process", "weighted residuals", "Laplace"],
        ),
        (
            "spirits ~ beertax | year",
            {"groups": "state", "kernel": "matern32", "weights": "pop"},
            ["Matérn 3/2", "absorbed for year", "by state", "weights were pop"],
            ["ANOVA"],
        ),
        (
            "spirits ~ unemp",
            {"monotone": {"unemp": "decreasing"}},
            ["decreasing in unemp"],
            ["weighted residuals"],
        ),
    ],
)
def test_methods_say_what_was_fitted_and_cite_what_they_name(formula, options, said, unsaid):
    text, _, references = gp(formula, STATES, **options).methods().partition("\n\n")
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []
    years = re.findall(r"[a-z.] (\d{4}|n\.d\.)[).]", text)
    assert sorted(years) == sorted(re.findall(r"\((\d{4}|n\.d\.)\)", references))


def test_the_citation_is_bibtex_of_this_release():
    entries = polgp.cite()
    assert entries.count("{") == entries.count("}") and polgp.__version__ in entries


def test_slopes_are_drawn_over_the_moderator_s_histogram():
    plt.switch_backend("Agg")
    fit = gp("spirits ~ beertax + unemp + breath", STATES)
    for over in ("breath", "year"):
        bars = fit.plot_slopes("beertax", over=over).patches
        counts = STATES[over].value_counts().sort_index()
        heights = np.array([bar.get_height() for bar in bars])
        assert heights / heights.max() == pytest.approx(list(counts / counts.max()))
    bars = fit.plot_slopes("beertax", over="unemp").patches
    mean = np.average([bar.get_x() for bar in bars], weights=[bar.get_height() for bar in bars])
    assert mean == pytest.approx(STATES.unemp.mean(), abs=0.4)
    plt.close("all")
