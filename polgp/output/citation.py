"""A paper's bibliography."""

from importlib.metadata import version
from typing import Any

from polgp.errors import OptionError
from polgp.report.references import PAPER, cited_in


def cite(*results: Any) -> str:
    """BibTeX for polgp, and for the paper whose marginal effects it follows.

    Args:
        *results: Fits or designs' results. The works that their `methods()` cite are added.
    """
    if not all(hasattr(result, "methods") for result in results):
        raise OptionError("cite takes the results of gp, irt or a research design.")
    works = [PAPER, *cited_in(" ".join(result.methods() for result in results))]
    software_entry = (
        "@misc{polgp,\n"
        "  author = {{The polgp developers}},\n"
        "  title = {polgp: {G}aussian process regression for social scientists},\n"
        "  year = {2026},\n"
        f"  note = {{Python package, version {version('polgp')}}}\n"
        "}\n"
    )
    return "\n".join([software_entry, *(work.as_bibtex() for work in dict.fromkeys(works))])
