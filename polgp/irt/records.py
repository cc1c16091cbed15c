"""How a fit is saved. The text in quotes is the format: see `polgp/storage/schema.py`."""

from polgp.irt.basis import Basis
from polgp.irt.fitting import Sampling, Scaling
from polgp.irt.layout import Layout
from polgp.irt.posterior import Draws
from polgp.irt.responses import Responses
from polgp.irt.stretch import Stretch
from polgp.storage.codec import Record

RECORDS = [
    Record("ideal points", Scaling, "responses sampling anchor draws stretch r_hat ess"),
    Record(
        "item responses",
        Responses,
        "layout people items categories scores labels codes idle_people unanimous_items",
    ),
    Record("response columns", Layout, "person item response"),
    Record("item sampling", Sampling, "kernel draws chains n_jobs seed progress"),
    Record(
        "item draws", Draws, "basis sizes theta log_likelihood kept centres units weights log_gaps"
    ),
    Record("item basis", Basis, "knots bends"),
    Record("stretch of a scale", Stretch, "knots images"),
]
