"""Results keep their notes' kinds, so that no label of the user's is mistaken for one of them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import polgp


def parties():
    rng = np.random.default_rng(0)
    party = np.resize(["Centre - left", "Centre - right", "Green"], 60)
    data = pd.DataFrame({"x": rng.normal(size=60), "party": party, "g": np.arange(60) % 4})
    return data.assign(y=data.x + rng.normal(size=60))


def test_a_table_of_pickled_effects_is_the_same():
    effects = polgp.gp("y ~ x + party | g", parties(), kernel="none").ame()
    before = polgp.table({"A": effects})
    after = polgp.table({"A": pickle.loads(pickle.dumps(effects))})
    assert after.as_text() == before.as_text()
    assert "Absorbed effects: g." in effects.notes and "Absorbed effects: g." not in after.notes
    assert "average marginal effects" in after.notes[0]


def test_dummies_find_levels_whose_names_look_like_differences():
    import statsmodels.api as sm

    data = parties()
    dummies = pd.get_dummies(data[["x", "party"]], drop_first=True, dtype=float)
    ols = sm.OLS(data.y, sm.add_constant(dummies)).fit()
    fit = polgp.gp("y ~ x + party", data, kernel="none")
    csv = polgp.table({"OLS": ols, "GP": fit}, elpd=False).as_csv()
    assert csv.count("party,Green - (Centre - left)") == 2


def test_an_event_study_drops_the_averages_notes_from_old_and_new_files(tmp_path):
    old = polgp.load(Path(__file__).parents[1] / "saved" / "release1" / "did_subset.polgp")
    old.save(tmp_path / "again.polgp")
    for result in (old, polgp.load(tmp_path / "again.polgp")):
        kept = [note for note in result.notes if note in result.event_study().notes]
        assert kept == result.notes[2:]
        assert list(result.to_frame().contrast) == ["True - False"]
