import csv
import io
import re
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polgp.errors import OptionError
from polgp.report import effects_report, fit_summary, frame_report
from polgp.report.cells import number
from polgp.report.formats.latex_text import escape

AWKWARD = r"""=a_b % & $x$ #{c} <i>"d", ~^\|[*é"""


def effects(estimates, **labels):
    estimate = np.array(estimates, dtype=float)
    error = np.abs(estimate) / 3
    return pd.DataFrame(labels).assign(
        estimate=estimate,
        std_error=error,
        statistic=3 * np.sign(estimate),
        p_value=0.0027,
        conf_low=estimate - 1.96 * error,
        conf_high=estimate + 1.96 * error,
        nobs=1000 + np.arange(len(estimate)),
    )


def report(frame):
    return effects_report(frame, title="Effects", notes=["A note."], alpha=0.1)


def summary(name="x", **changes):
    parts = {
        "title": name,
        "formula": f"y ~ {name}",
        "header": [("Outcome", name), ("Rows", "12"), ("Log likelihood", "-3.5")],
        "effects": effects([1 / 3], term=[name], contrast=["dy/dx"]),
        "effects_title": "Average marginal effects",
        "coefficients": effects([2], term=[name]),
        "hyperparameters": pd.DataFrame({"estimate": [1.5], "note": ["fixed"]}, index=[name]),
        "notes": [name],
        "alpha": 0.05,
    }
    return fit_summary(**parts | changes)


@settings(max_examples=300)
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_numbers_keep_three_digits(value):
    assert float(number(value)) == pytest.approx(value, rel=5.1e-3, abs=0)
    assert len(number(value)) <= 10


def test_precise_estimates_get_the_digits_that_their_error_resolves():
    assert number(1234.5678, error=0.012) == "1234.568"
    assert number(9.9999) == "10.0"


@settings(max_examples=60)
@given(
    st.lists(st.floats(1e-12, 1e12) | st.floats(-1, -1e-6), min_size=4, max_size=4),
    st.text("abc_", min_size=1, max_size=60),
)
def test_text_fits_and_loses_nothing(estimates, name):
    regions = ["Yorkshire and the Humber", "North"]
    frame = effects(
        estimates,
        term=[name, name, "age", "age"],
        contrast=["Labour - Conservative"] * 2 + ["dy/dx"] * 2,
        region=regions * 2,
    )
    text = report(frame).as_text()
    assert max(map(len, text.splitlines())) <= 80
    for part in [name, "Labour - Conservative", *regions, "[0.05", "0.95]", "1003"]:
        assert part in " ".join(text.split())
    for row in frame.itertuples():
        assert number(row.conf_low, error=row.std_error) in text.split()


def test_decimal_points_align():
    lines = str(report(effects([0.00123, -45.6, 7.8], term=list("abc")))).splitlines()
    assert len({line.index(".") for line in lines if re.match("[abc] ", line)}) == 1


def test_frame_without_labels_and_with_one_n():
    text = str(report(effects([0.5], term=["x"]).drop(columns="term")))
    assert "0.500" in text
    assert "N = 1000." in text


def test_summary_order_and_empty_tables():
    text = str(summary())
    parts = ["y ~ x", "Rows:", "Average marginal", "Trend", "not the", "Hyperparameters", "fixed"]
    assert sorted(parts, key=" ".join(text.split()).index) == parts
    bare = str(summary(effects=None, coefficients=pd.DataFrame(), hyperparameters=pd.DataFrame()))
    assert not re.search("Average|Trend|Hyper", bare)


def test_long_header_pair_takes_its_own_line():
    value = "low rank, 212 of 3020 columns, tolerance 1e-06"
    lines = str(summary(header=[("Rows", "1"), ("Covariance", value), ("df", "2")])).splitlines()
    assert f"Covariance: {value}" in lines


def test_html_keeps_text_as_text():
    texts = list(ElementTree.fromstring(summary(AWKWARD).as_html()).itertext())
    assert texts.count(AWKWARD) == 6


def test_latex_escapes():
    assert escape("a_b 5% {x} \\ ^") == r"a\_b 5\% \{x\} \textbackslash{} \textasciicircum{}"
    assert escape("[β<--*") == r"{[}$\beta$$<$-{}-{*}"
    assert escape('a "b" c') == 'a ``b" c'
    source = summary(AWKWARD).as_latex()
    assert source.count(escape(AWKWARD)) == 7
    assert r"$-$2&.00${\times}10^{-5}$" in report(effects([-2e-5], term=["x"])).as_latex()


def test_markdown_rows_keep_their_cells():
    lines = report(effects([1], term=[AWKWARD])).as_markdown().splitlines()
    counts = [len(re.findall(r"(?<!\\)\|", line)) for line in lines if line.startswith("|")]
    assert counts == [8, 8, 8]
    assert "<i>" not in "".join(lines)


def test_csv_is_exact_and_defused():
    frame = effects([-1 / 3, 1e-17, 2], term=[AWKWARD, "@x", "-1"], **{"+by": [-1.5, 0, 1]})
    read = pd.read_csv(io.StringIO(report(frame).as_csv()), converters={"estimate": float})
    assert list(read.term) == ["'" + AWKWARD, "'@x", "-1"]
    assert list(read["'+by"]) == [-1.5, 0, 1]
    assert list(read.estimate) == list(frame.estimate)
    rows = list(csv.reader(io.StringIO(summary(AWKWARD).as_csv())))
    assert ["Log likelihood", "-3.5"] in rows
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_frame_report():
    frame = pd.DataFrame({"elpd": [-1952.34, np.nan], "n": [3020, 7]}, index=["gp", "logit"])
    rows = [line.split() for line in str(frame_report(frame, title="LOO")).splitlines()]
    assert ["gp", "-1952.3", "3020"] in rows
    assert ["logit", "7"] in rows


def test_save_goes_by_suffix(tmp_path):
    result = summary("é")
    formats = {"txt": "text", "md": "markdown", "HTML": "html", "tex": "latex", "csv": "csv"}
    for suffix, name in formats.items():
        result.save(tmp_path / f"t.{suffix}")
        written = (tmp_path / f"t.{suffix}").read_text(encoding="utf-8")
        assert written == getattr(result, f"as_{name}")() + "\n"
    with pytest.raises(OptionError, match=r"\.docx"):
        result.save(tmp_path / "t.pdf")


def test_word(tmp_path):
    docx = pytest.importorskip("docx")
    summary(AWKWARD).save(tmp_path / "t.docx")
    cells = docx.Document(tmp_path / "t.docx").tables[-1].rows[1].cells
    assert [cell.text.strip() for cell in cells] == [AWKWARD, "1.500", "fixed"]


def test_word_without_its_library(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(ImportError, match="pip install python-docx"):
        summary().save(tmp_path / "t.docx")
