"""Saving and loading a fit.

Every number that the data, a default, a search or a sampler chose is stored, so a later release
with other defaults and checks gives the same results.
"""

import warnings
from os import PathLike

from polgp.design.wording import listing
from polgp.errors import FileError, OptionError, PolgpWarning
from polgp.fitting import Fitted
from polgp.report.paths import file_path
from polgp.storage.archive import VERSION, Document, read_archive, unreadable, write_archive
from polgp.storage.codec import Decoder, Encoder, Unsupported
from polgp.storage.migrations import up_to_date
from polgp.storage.schema import schema


def save(fitted: Fitted, path: str | PathLike[str]) -> None:
    path, encode = file_path(path, "fit.polgp"), Encoder(schema())
    try:
        content = {"fit": encode(fitted), "shared": encode.shared}
    except Unsupported as error:
        raise OptionError(
            f"This fit cannot be saved, because it holds {error}. Replace that, or pickle the fit."
        ) from error
    document = Document(VERSION, content, encode.arrays)
    if encode.stand_ins:
        held = f"The data hold objects of type {listing(sorted(encode.stand_ins))}"
        try:
            _restore(document)
        except ValueError as error:
            raise OptionError(
                f"{held}, which the model uses and a file cannot keep. Convert them to text or "
                "numbers and fit again, or pickle the fit."
            ) from error
        warnings.warn(f"{held}, which are saved as text.", PolgpWarning, stacklevel=3)
    write_archive(path, document)


def load(path: str | PathLike[str]) -> Fitted:
    path = file_path(path, "fit.polgp")
    document = read_archive(path)
    try:
        document = up_to_date(document)
        return _restore(document)
    except ImportError as error:
        raise FileError(f"The data in {str(path)!r} need {error.name}. Install it.") from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise unreadable(path, error) from error


def _restore(document: Document) -> Fitted:
    decode = Decoder(schema(), document.arrays, document.content["shared"])
    fitted = decode(document.content["fit"])
    if not isinstance(fitted, Fitted):
        raise TypeError("it holds no fit")
    return fitted
