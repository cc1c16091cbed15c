"""Calls that the first release took are still taken.

saved/api1.json has its public names, each with its arguments; a star marks a keyword-only one.
"""

import inspect
import json
from operator import attrgetter
from pathlib import Path

import pytest

import polgp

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
