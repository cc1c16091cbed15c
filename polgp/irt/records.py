"""How a fit is saved. The text in quotes is the format: see `polgp/storage/schema.py`."""

from dataclasses import replace

import pandas as pd

from polgp.irt.basis import Basis
from polgp.irt.fitting import Sampling, Scaling
from polgp.irt.layout import Layout
from polgp.irt.posterior import Draws
from polgp.irt.responses import Responses
from polgp.irt.stretch import Stretch
from polgp.storage.codec import Record
from polgp.storage.trimming import Keep


def _trimmed(responses: Responses, keep: Keep) -> Responses:
    """The people who were scaled keep their labels, since the results are by person."""
    return replace(
        responses,
        people=keep.columns(responses.people, responses.people.index.names),
        idle_people=pd.Index([None] * len(responses.idle_people), dtype=object),
    )


RECORDS = [
    Record("ideal points", Scaling, "responses sampling anchor draws stretch r_hat ess"),
    Record(
        "item responses",
        Responses,
        "layout people items categories scores labels codes idle_people unanimous_items",
        trim=_trimmed,
    ),
    Record("response columns", Layout, "person item response"),
    Record("item sampling", Sampling, "kernel draws chains n_jobs seed progress"),
    Record(
        "item draws", Draws, "basis sizes theta log_likelihood kept centres units weights log_gaps"
    ),
    Record("item basis", Basis, "knots bends"),
    Record("stretch of a scale", Stretch, "knots images"),
]
