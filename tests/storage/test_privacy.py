"""A saved fit holds the model's columns and rows, and nothing else of the data."""

import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from saved.further_kinds import votes
from saved.kinds import quiet_fit, simulated
from saved.write import FOLDER

import polgp
from polgp import DataError, OptionError, PolgpWarning

pytestmark = pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
INCOME = 987654.321


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.polgp"


def contents(path):
    """Read without polgp, so that nothing which `load` passes over can hide."""
    with zipfile.ZipFile(path) as archive:
        return b"".join(map(archive.read, archive.namelist()))


def assert_private(path):
    held = contents(path)
    assert b"SECRET" not in held and "SECRET".encode("utf-32-le") not in held
    assert np.float64(INCOME).tobytes() not in held and b"987654" not in held


def people():
    """The last six rows are not to be used. Whatever says SECRET must stay out of the file."""
    data, gone = simulated(66), np.arange(66) >= 60
    party = data.party.mask(gone, "SECRET party")
    data = data.assign(
        SECRET_column=[f"SECRET diagnosis {i % 3}" for i in range(66)],
        income=INCOME,
        x=data.x.mask(gone, INCOME),
        unit=pd.Categorical(data.unit.mask(gone, "SECRET unit")),
        year=data.year.mask(gone, 2000 + np.arange(66) % 6),
        party=pd.Categorical(party, ["left", "SECRET party", "centre", "right"], ordered=True),
        coded=pd.arrays.ArrowExtensionArray(pa.array(list(party)).dictionary_encode()),
        law=data.unit.isin(["a", "b", "c"]) & (data.year > 2005),
        gone=gone,
    )
    data.attrs["variable_value_labels"] = {"income": {0: "SECRET no", 1: "SECRET yes"}}
    return data.set_axis([f"SECRET name {i}" for i in range(66)])


LINEAR, PANEL = {"kernel": "none"}, {"panel": ("unit", "year")}
CALLS = {
    "plain": (polgp.gp, "y ~ x + party + coded:z", LINEAR | {"groups": "unit", "weights": "w"}),
    "levels": (polgp.gp, "y ~ relevel(party, ref='right') + I(unit == 'a') + lag(x)", PANEL),
    "absorbed": (polgp.gp, "y ~ x | unit + party", LINEAR),
    "survey": (polgp.gp, "y ~ x", LINEAR | {"strata": "party", "weights": "w"}),
    "noise": (polgp.gp, "y ~ x", LINEAR | {"noise": "~ party"}),
    "ordinal": (polgp.gp, "party ~ x", LINEAR | {"family": "ordinal"}),
    "zeros": (polgp.gp, "events ~ x", LINEAR | {"family": "poisson", "zero": "~ party"}),
    "durations": (polgp.gp, "Surv(w, wins > 1) ~ party", LINEAR),
    "ate": (polgp.ate, "y ~ x + party - income", LINEAR | {"treatment": "vote"}),
    "iv": (polgp.iv, "y ~ party", LINEAR | {"treatment": "x", "instrument": "z"}),
    "rd": (
        polgp.rd,
        "y ~ party - income",
        LINEAR | {"running": "x", "cutoff": 0, "groups": "unit"},
    ),
    "did": (polgp.did, "y ~ lag(x) + party - income", LINEAR | PANEL | {"treatment": "law"}),
}


@pytest.mark.parametrize("kind", CALLS)
def test_other_columns_other_rows_and_their_labels_stay_out(kind, path):
    function, formula, options = CALLS[kind]
    result = function(formula, people(), subset="not gone", **options)
    result.save(path)
    assert_private(path)
    loaded = polgp.load(path)
    assert str(loaded.summary()) == str(result.summary())
    if kind in ("rd", "did"):
        pd.testing.assert_frame_equal(loaded.placebos(), result.placebos())
    if kind != "iv":
        result.save(path, keep="index")
        assert b"SECRET name 59" in contents(path) and b"SECRET name 60" not in contents(path)


@pytest.mark.parametrize(
    "index",
    [
        lambda d: d.rename_axis("SECRET_level"),
        lambda d: d.set_index(["unit", "year"]),
        lambda d: d.set_index("unit"),
        lambda d: d.set_index(["unit", "SECRET_column"]),
        lambda d: d.set_axis(np.full(66, INCOME).view(np.int64)),
    ],
)
def test_no_index_gives_a_label_away(index, path):
    data = index(people())
    fit = quiet_fit("y ~ x + unit + year", data, subset=~data.gone.to_numpy(), **LINEAR)
    fit.save(path)
    assert_private(path)
    np.testing.assert_array_equal(polgp.load(path).predict(), fit.predict())


def test_row_numbers_and_the_model_s_own_columns_stay_the_index(path):
    for data in (simulated().sample(40, random_state=0), simulated().set_index(["unit", "year"])):
        quiet_fit("y ~ x + unit + year", data, **LINEAR).save(path)
        assert polgp.load(path).predict().index.equals(data.index)


def test_a_column_is_there_if_it_was_kept_and_otherwise_keep_is_named(path):
    fit = quiet_fit("y ~ x", people(), subset="not gone", **LINEAR)
    for keep in ("party", ["z", "party"], "all"):
        fit.save(path, keep=keep)
        assert str(polgp.load(path).margins(by="party")) == str(fit.margins(by="party"))
        assert (b"diagnosis" in contents(path)) == (keep == "all")
        assert b"SECRET party" not in contents(path)
    fit.save(path)
    polgp.load(path).save(path)
    loaded = polgp.load(path)
    for ask in (
        lambda: loaded.ame(by="z"),
        lambda: loaded.ame(weights="z"),
        lambda: loaded.cv(groups="z"),
        lambda: loaded.cv(time="z"),
        lambda: loaded.plot_slopes("x", over="z"),
    ):
        with pytest.raises(DataError, match=r"keep=\['z'\]"):
            ask()
    with pytest.raises(OptionError, match=r"'partie' .in keep.*Did you mean 'party'"):
        fit.save(path.with_name("other"), keep="partie")
    assert list(path.parent.iterdir()) == [path]


def test_the_fit_s_own_rows_are_known_again_without_their_labels(path):
    data = people().assign(x=lambda d: d.x.mask(d.gone)).iloc[::-1]
    fit = quiet_fit("y ~ x + z", data)
    fit.save(path)
    loaded, expected = polgp.load(path), fit.ame("x", by="vote", target="sample").params
    for rows in (data, data.dropna()):
        found = loaded.ame("x", by="vote", newdata=rows, target="sample")
        np.testing.assert_allclose(found.params, expected)
    with pytest.warns(PolgpWarning, match=r"keep=\['vote'\]"):
        loaded.ame("x", by="vote", newdata=simulated(seed=1))


@pytest.mark.parametrize(
    "formula",
    ["y ~ . - income - gone", "y ~ x + as.numeric(party)", "y ~ x + I(party > 'SECRET party')"],
)
def test_a_loaded_fit_refits_its_formula_as_it_was_read(formula, path):
    data = people()[["x", "y", "income", "party", "gone"]]
    fit = quiet_fit(formula, data, subset="not gone", **LINEAR)
    fit.save(path)
    assert np.float64(INCOME).tobytes() not in contents(path)
    found, expected = (own.cv(k=2).pointwise.to_numpy() for own in (polgp.load(path), fit))
    np.testing.assert_allclose(found, expected)


def test_ideal_points_keep_only_the_people_who_were_scaled(path):
    data, fit = votes(), polgp.load(FOLDER / "release1" / "irt_long.polgp")
    assert fit.set_aside["people"] == ["member 3"]
    fit.save(path)
    assert b"member 3" not in contents(path) and b"party" not in contents(path)
    loaded = polgp.load(path)
    pd.testing.assert_frame_equal(loaded.ideal_points, fit.ideal_points)
    assert loaded.set_aside["people"] == [None] and "None" not in str(loaded)
    assert loaded.score(data) == fit.score(data)
    with pytest.raises(OptionError, match=r"keep=\['party'\]"):
        loaded.plot("party")
    fit.save(path, keep="party")
    assert polgp.load(path).plot("party").get_legend()


def test_a_read_only_file_is_left_alone_and_a_private_one_stays_private(path):
    fit = quiet_fit("y ~ x", simulated(), **LINEAR)
    path.write_bytes(b"precious")
    path.chmod(0o400)
    with pytest.raises(PermissionError, match=r"read-only.*fit\.polgp"):
        fit.save(path)
    assert path.read_bytes() == b"precious" and list(path.parent.iterdir()) == [path]
    path.chmod(0o600)
    mode = path.stat().st_mode
    fit.save(path)
    assert path.stat().st_mode == mode and polgp.load(path).nobs == 60


@pytest.mark.parametrize("labelled", [False, True])
def test_a_loaded_fit_deals_the_same_folds_without_the_other_columns(labelled, path):
    data = people().sample(frac=1, random_state=0)
    data = (
        data.set_axis([f"row {i}" for i in data.index])
        if labelled
        else data.set_axis(np.arange(len(data))[::-1])
    )
    fit = quiet_fit("I(y > 0) ~ x", data, family="binomial", subset="not gone", **LINEAR)
    fit.save(path)
    found, expected = (
        own.cv(k=3, refit=False).pointwise.to_numpy() for own in (polgp.load(path), fit)
    )
    np.testing.assert_allclose(found, expected)
