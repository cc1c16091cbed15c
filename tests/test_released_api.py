"""Calls that the first release took are still taken.

saved/api1.json has its public names, each with its arguments; a star marks a keyword-only one.
"""

import inspect
import json
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import polgp
from polgp.families import FAMILIES, Family, LatentScale

RELEASED = json.loads((Path(__file__).parent / "saved" / "api1.json").read_text("utf-8"))


@pytest.mark.parametrize("name", RELEASED)
def test_the_name_and_its_arguments_remain(name):
    member, arguments = attrgetter(name)(polgp), RELEASED[name].split()
    if not arguments:
        return
    positional = [own for own in arguments if not own.startswith("*")]
    keywords = {own[1:]: own[1:] for own in arguments if own.startswith("*")}
    bound = inspect.signature(member).bind(*positional, **keywords).arguments
    assert bound == {own: own for own in [*positional, *keywords]}


def test_a_family_written_for_the_first_release_still_fits():
    class Counts(Family):
        name, outcome, links = "counts", "count", ("log",)

        def latent_scale(self, outcomes, offset):
            return LatentScale(centre=np.log(outcomes.y.mean()), spread=1.0)

        def log_density(self, outcomes, f):
            return outcomes.y * f - np.exp(f)

        def derivatives(self, outcomes, f):
            return outcomes.y - np.exp(f), np.exp(f), np.exp(f)

    wells = polgp.datasets.load("wells").head(300)
    with patch.dict(FAMILIES, counts=Counts):
        own = polgp.gp("education ~ distance", wells, "counts", kernel="none")
    poisson = polgp.gp("education ~ distance", wells, "poisson", kernel="none")
    assert list(own.params) == pytest.approx(list(poisson.params), rel=1e-3)
