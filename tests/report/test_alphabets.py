import io
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import polgp

LABELS = ["Thừa Thiên Huế", "Hải Phòng", "Azərbaycan Əli", "CO₂ m⁻¹", "Wałęsa «Þórður»", "Ọ̀yọ́ ₹"]


def fit(name="x", labels=("a", "b"), **options):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 2)), columns=["y", name])
    return polgp.gp(
        f"y ~ `{name}` + g", data.assign(g=np.resize(labels, 60)), kernel="none", **options
    )


@pytest.mark.parametrize("encoding", ["cp1250", "cp1251", "cp932", "cp437", "ascii", "utf-8"])
def test_printing_in_any_encoding(encoding, monkeypatch):
    fitted, stream = fit("CO₂", LABELS), io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", stream)
    print(fitted, fitted.summary(), fitted.ame(), fitted.loo(), polgp.table({"Модель": fitted}))
    stream.seek(0)
    printed = stream.read()
    assert ("Модель" in printed) == (encoding in ("cp1251", "cp932", "utf-8"))
    assert ("CO₂" if encoding == "utf-8" else r"CO\u2082") in printed
    assert "CO₂" in fitted.summary().as_text()


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
def test_the_summarys_own_words_are_ascii():
    assert fit(method="mcmc", draws=100, chains=2).summary().as_text().isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("preamble", ["", r"\usepackage[T1]{fontenc}"])
def test_pdflatex_draws_every_label(preamble, tmp_path):
    fitted = fit("CO₂", LABELS)
    vietnamese = " ".join(map(chr, range(0x1EA0, 0x1EFA)))
    table = polgp.table({"Gəncə": fitted}, title=vietnamese).as_latex()
    assert "Azərbaycan" in table
    start = rf"\documentclass{{article}}{preamble}\usepackage{{booktabs}}\begin{{document}}"
    source = "\n".join([start, table, fitted.summary().as_latex(), r"\end{document}"])
    (tmp_path / "tables.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "tables.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b"Missing character" not in (tmp_path / "tables.log").read_bytes()


def test_only_a_table_in_another_script_names_an_engine():
    plain = fit("CO₂ – “net” €", LABELS).summary().as_latex()
    assert "xelatex" not in plain
    comment = fit(labels=["Москва", "北京"]).summary().as_latex().splitlines()[1]
    assert comment.startswith("% This table has М 京. Use xelatex or lualatex")


def compiled(engine, preamble, table, folder):
    start = rf"\documentclass{{article}}{preamble}\usepackage{{booktabs}}\begin{{document}}"
    (folder / "paper.tex").write_text(start + table + r"\end{document}", encoding="utf-8")
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    failed = subprocess.run(command, cwd=folder, capture_output=True).returncode
    return failed, (folder / "paper.log").read_text("latin-1").replace("\n", "")


@pytest.mark.skipif(not shutil.which("xelatex"), reason="needs pdflatex and xelatex")
def test_each_engine_says_what_a_table_in_another_script_needs(tmp_path):
    table = polgp.table({"GP": fit(labels=["Москва", "Київ"])}, caption="Города").as_latex()
    failed, log = compiled("pdflatex", "", table, tmp_path)
    assert failed and "polgp Error: Use xelatex or lualatex" in log
    failed, log = compiled("xelatex", "", table, tmp_path)
    assert not failed and "polgp Warning: The main font lacks U+0413" in log
