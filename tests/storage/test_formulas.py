"""Fits of the first release whose formulas R's rules read otherwise, against that release's
numbers. Those that were saved again are in format 2."""

import json
import math
from pathlib import Path

import pytest

import polgp

FOLDER = Path(__file__).parents[1] / "saved" / "formulaic"
NUMBERS = json.loads((FOLDER / "numbers.json").read_text())


@pytest.mark.filterwarnings("ignore::polgp.PolgpWarning")
@pytest.mark.parametrize("name", NUMBERS)
def test_it_keeps_its_numbers_and_can_be_saved_and_refitted(name, tmp_path):
    polgp.load(FOLDER / f"{name}.polgp").save(tmp_path / "again.polgp")
    fit = polgp.load(tmp_path / "again.polgp")
    assert fit.params.to_dict() == pytest.approx(NUMBERS[name]["params"])
    assert list(fit.predict()[:5]) == pytest.approx(NUMBERS[name]["predictions"])
    assert math.isfinite(fit.cv(2).elpd)  # each fold reads the formula again
