"""Another library's effects as numbers, before a table rounds them."""

from polgp.comparison import foreign
from polgp.comparison.libraries import read_result


def effects_frame(result, levels=None):
    return foreign.effects_frame(read_result(result), levels or {})
