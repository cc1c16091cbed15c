"""Documents of earlier formats, brought up to date one version at a time."""

from collections.abc import Callable

from polgp.storage import format_1, format_2
from polgp.storage.archive import VERSION, Document

# From each version to the next.
_STEPS: dict[int, Callable[[Document], Document]] = {
    1: format_1.to_format_2,
    2: format_2.to_format_3,
}


def up_to_date(document: Document) -> Document:
    """The same fit in the present format. The document that is passed in stays as it was."""
    while document.version != VERSION:
        document = _STEPS[document.version](document)
    return document
