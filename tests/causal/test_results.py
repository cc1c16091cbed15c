"""What every design's result does alike."""

import json
import pickle
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import polgp

NAME = "a<b & $c_$"
CALLS = {
    "ate": {"treatment": "d"},
    "rd": {"running": "s", "cutoff": 0},
    "did": {"treatment": "law", "panel": ("unit", "time")},
    "iv": {"treatment": "dose", "instrument": "s"},
}
MEMBERS = {
    "ate": ["balance"],
    "rd": ["placebos", "sorting_test"],
    "did": ["event_study", "pretrend_test", "counterfactual"],
    "iv": ["first_stage", "anderson_rubin"],
}
PLOTS = {"ate": ["plot_overlap"], "did": ["plot_counterfactual"]}
every_design = pytest.mark.parametrize("design", CALLS)


@cache
def result(design, seed=0):
    rng, (unit, time) = np.random.default_rng(seed), np.divmod(np.arange(200), 10)
    s, x, y = rng.normal(size=(3, 200))
    columns = {"unit": unit, "time": time, "s": s, "x": x > 0, "dose": s + y, "secret": 1}
    columns |= {NAME: y + x, "d": rng.random(200) < 0.5, "law": (unit < 8) & (time > 5)}
    return getattr(polgp, design)(f"`{NAME}` ~ x", pd.DataFrame(columns), **CALLS[design])


@every_design
def test_the_summary_says_what_is_estimated_for_whom_and_on_what_condition(design):
    own = result(design)
    assert isinstance(own, polgp.Effects) and len(own) == 1
    assert all(word in own.notes[0] for word in ("effect", NAME, " for ", " if"))
    assert "a&lt;b" in own._repr_html_() and "a<b" not in own._repr_html_()


@every_design
def test_it_comes_back_whole_from_a_file_or_a_pickle(design, tmp_path):
    own = result(design)
    own.save(tmp_path / "effect.polgp")
    for again in (polgp.load(tmp_path / "effect.polgp"), pickle.loads(pickle.dumps(own))):
        assert type(again) is type(own) and repr(again) == repr(own)
        assert again.methods() == own.methods() and "The controls were x." in own.methods()
        for member in MEMBERS[design]:
            assert repr(getattr(again, member)()) == repr(getattr(own, member)())
    assert b"secret" not in pickle.dumps(own)


@every_design
def test_it_joins_tables_and_pools(design):
    parts = [result(design), result(design, 1)]
    pooled, estimates = polgp.pool(parts), [own.params.iloc[0] for own in parts]
    variance = np.mean([own.bse.iloc[0] ** 2 for own in parts]) + 1.5 * np.var(estimates, ddof=1)
    assert type(pooled) is polgp.Effects
    assert [pooled.params.iloc[0], pooled.bse.iloc[0] ** 2] == pytest.approx(
        [np.mean(estimates), variance]
    )
    assert (
        f"{estimates[0]:.4f}" in polgp.table({"One": parts[0], "All": pooled}, digits=4).as_text()
    )


@every_design
def test_its_plots_draw_users_text_as_it_is(design):
    plt.switch_backend("Agg")
    for member in ["plot", *PLOTS.get(design, [])]:
        ax = getattr(result(design), member)()
        ax.figure.canvas.draw()
        assert ax.has_data() and (
            member == "plot_overlap" or r"\$c_\$" in ax.get_xlabel() + ax.get_ylabel()
        )
    plt.close("all")


def test_the_event_study_is_drawn_on_a_time_axis():
    plt.switch_backend("Agg")
    events, ax = result("did").event_study().to_frame(), result("did").plot()
    drawn = np.vstack([line.get_xydata() for line in ax.lines[:2]])
    assert drawn == pytest.approx(events[["event_time", "estimate"]].to_numpy())
    plt.close("all")


@every_design
def test_files_of_format_2_keep_their_numbers(design):
    """They were written by `result(design).save`, and are never written again."""
    folder = Path(__file__).with_name("saved")
    expected = json.loads((folder / "numbers.json").read_text())[design]
    assert numbers(polgp.load(folder / f"{design}.polgp"), design) == pytest.approx(expected, 1e-5)


def numbers(own, design):
    """Those that need no further fit."""
    member = {"ate": "balance", "did": "counterfactual", "iv": "anderson_rubin"}.get(design)
    frames = [own.to_frame(), *([getattr(own, member)().tail(3)] if member else [])]
    return [float(x) for frame in frames for x in frame.select_dtypes(float).to_numpy().ravel()]


def test_weak_instruments_are_not_pooled():
    z, u, v = np.random.default_rng(0).normal(size=(3, 100))
    data = pd.DataFrame({"z": z, "d": 0.1 * z + u, "y": u + v})
    with pytest.warns(polgp.PolgpWarning, match="weak"):
        weak = polgp.iv("y ~ 1", data, treatment="d", instrument="z")
    with pytest.raises(polgp.errors.OptionError, match="own intervals"):
        polgp.pool([weak, weak])
