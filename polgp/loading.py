"""Opening whatever a `save` wrote."""

from os import PathLike
from typing import Any

from polgp import storage
from polgp.causal import ate, did_result, iv, rd_result
from polgp.fitting import Fitted
from polgp.irt.fitting import Scaling
from polgp.irt.records import RECORDS as SCALE_RECORDS
from polgp.irt.results import IRTResults
from polgp.results import GPResults

_ALL = (*ate.RECORDS, *rd_result.RECORDS, *did_result.RECORDS, *iv.RECORDS, *SCALE_RECORDS)
RECORDS = list({record.name: record for record in _ALL}.values())


def load(path: str | PathLike[str]) -> Any:
    """Open a file that `save` wrote, and return the same kind of result. Its formula is code, so
    open only files that you trust."""
    found = storage.load(path, RECORDS)
    if isinstance(found, Scaling):
        return IRTResults(found)
    return GPResults(found) if isinstance(found, Fitted) else found
