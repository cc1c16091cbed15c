"""Designs against R's model.matrix, whose results from_r/make.R stored."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from inside import design_of
from numpy.testing import assert_allclose

from polgp.errors import PolgpError

FOLDER = Path(__file__).parent / "from_r"
DESIGNS = pd.read_csv(FOLDER / "designs.tsv", sep="\t", keep_default_na=False)


@pytest.fixture(scope="module")
def data():
    order = pd.CategoricalDtype(["none", "low", "mid", "high"], ordered=True)
    return pd.read_csv(FOLDER / "data.csv", dtype={"g": "category", "o": order})


def build(right, data, **options):
    return design_of(f"y ~ {right}", data, outcome="continuous", joint_kernel=False, **options)


def test_spans(data):
    differing, refused = [], []
    for case in DESIGNS.itertuples():
        try:
            H = build(case.formula, data).encoded.H
        except PolgpError as error:
            refused.append((case.formula, str(error)))
            continue
        basis = np.linalg.qr(H)[0]
        rss = np.sum((data.y - basis @ (basis.T @ data.y)) ** 2)
        if H.shape[1] != case.rank or abs(rss - case.rss) > 1e-5:
            differing.append(case.formula)
    assert not differing
    # Only those in which R is left with no term on one side of an operator, or with none at all.
    assert not [r for r in refused if "lacks a term" not in r[1] and "nothing to fit" not in r[1]]
    assert len(refused) < 0.02 * len(DESIGNS)


@pytest.mark.parametrize(
    "case", list(DESIGNS[DESIGNS.sums != ""].itertuples()), ids=lambda case: case.formula
)
def test_columns(data, case):
    design = build(case.formula, data)
    expected = np.array(case.sums.split(), dtype=float)
    assert_allclose(data.y.to_numpy() @ design.encoded.H, expected, rtol=1e-6)
    rows = [7, 3]
    assert_allclose(design.encode(design.prepare(data.iloc[rows])[0]).H, design.encoded.H[rows])
    if "[T." in design.columns[-1]:
        for ours, theirs in zip(design.columns[1:], case.names.split("|")[1:], strict=False):
            assert theirs.endswith(ours.partition("[T.")[2][:-1])


def test_ordered_columns_keep_treatment_contrasts(data):
    assert build("o", data).columns == ("Intercept", "o[T.mid]", "o[T.high]")


def test_a_model_that_depends_on_the_reference_says_so(data):
    assert "Add x to the formula" in build("x:z + x:g", data).notes[0]
    assert not build("x + x:z + x:g", data).notes


@pytest.mark.parametrize(
    "case",
    list(pd.read_csv(FOLDER / "subsets.tsv", sep="\t").itertuples()),
    ids=lambda case: case.formula,
)
def test_transforms_learn_before_rows_are_left_out(data, case):
    data = data.assign(z=data.z.mask((data.x < 3) | (data.z == 0)), y=data.y.mask(data.x > 8))
    keep = ((data.k != 4) & (data.z > 0)).to_numpy()
    design = design_of(case.formula, data, outcome="continuous", joint_kernel=False, keep=keep)
    found = np.linalg.lstsq(design.encoded.H, design.response.values)[0]
    assert_allclose(found, np.array(case.coefficients.split(), dtype=float), rtol=1e-6)


@pytest.mark.parametrize("junk", [np.inf, "refused"])
def test_rows_left_out_may_hold_anything(data, junk):
    spoilt = data.assign(x=[junk, *data.x[1:]])
    design = build("scale(x)", spoilt, keep=(spoilt.index > 50))
    expected = (data.x[51:] - data.x[1:].mean()) / data.x[1:].std()
    assert_allclose(design.encoded.H[:, 1], expected)
