"""Every vignette, and every Python block of the README and the manual, runs."""

import re
import runpy
import warnings
from pathlib import Path
from unittest.mock import patch

import matplotlib.pyplot as plt
import pytest

import polgp
from polgp.families import FAMILIES
from polgp.kernels import PROFILES

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture
def short_chains(monkeypatch):
    """`benchmarks/ideal_points/ senate` checks that full ones converge."""
    irt = polgp.irt

    def shortened(*arguments, **options):
        with warnings.catch_warnings(action="ignore", category=polgp.ConvergenceWarning):
            return irt(*arguments, **options | {"draws": 10, "chains": 1})

    monkeypatch.setattr(polgp, "irt", shortened)


@pytest.mark.usefixtures("short_chains")
@pytest.mark.parametrize("script", sorted((ROOT / "vignettes").glob("*.py")), ids=lambda p: p.stem)
def test_vignette_prints_and_draws(script, tmp_path, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
    assert list(tmp_path.glob("*.png"))


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.stem
)
def test_page_runs(page):
    namespace = {"__name__": "__main__"}
    with patch.dict(FAMILIES), patch.dict(PROFILES):  # the contributors' guide adds to them
        for block in BLOCK.findall(page.read_text("utf-8")):
            exec(compile(block, str(page), "exec"), namespace)


def test_readme_shows_its_example_s_real_output(capsys):
    readme = (ROOT / "README.md").read_text("utf-8")
    exec(BLOCK.findall(readme)[0], {})
    shown = re.findall(r"^```text\n(.*?)^```", readme, re.DOTALL | re.MULTILINE)[0]
    printed = capsys.readouterr().out
    number = re.compile(r"-?\d+(?:\.\d+)?")
    assert number.sub("#", shown).split() == number.sub("#", printed).split()
    # The last digit may differ between linear algebra libraries.
    expected = pytest.approx([float(n) for n in number.findall(shown)], rel=0.03)
    assert [float(n) for n in number.findall(printed)] == expected
