"""Saving and loading a fit, or any other result that brings its records.

Every number that the data, a default, a search or a sampler chose is stored, so a later release
with other defaults and checks gives the same results.
"""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from polgp import checks
from polgp.errors import FileError, OptionError
from polgp.formula.trust import NeedsTrust, trusting
from polgp.messages import on_data, warn
from polgp.storage.archive import VERSION, Document, read_archive, unreadable, write_archive
from polgp.storage.codec import Decoder, Encoder, Record, Schema, Unsupported
from polgp.storage.migrations import up_to_date
from polgp.storage.schema import schema
from polgp.storage.trimming import Keep
from polgp.wording import listing


def _schema_with(records: Sequence[Record]) -> Schema:
    return schema()._replace(records=[*schema().records, *records])


def save(
    fitted: Any, path: str | PathLike[str], records: Sequence[Record] = (), keep: Any = ()
) -> None:
    """Write a result to one file. `records` describe the results of folders above this one, and
    `keep` is the user's `keep=`."""
    path, keep = checks.file_path(path, "fit.polgp"), Keep(keep)
    encode = Encoder(_schema_with(records), keep=keep)
    try:
        content = {"fit": encode(fitted), "shared": encode.shared}
    except Unsupported as error:
        raise OptionError(
            f"This fit cannot be saved, because it holds {error}. Replace that, or pickle the fit."
        ) from error
    keep.check_found()
    document = Document(VERSION, content, encode.arrays)
    if encode.stand_ins:
        held = f"The data hold objects of type {listing(sorted(encode.stand_ins))}"
        try:
            _restore(document, records)
        except ValueError as error:
            raise OptionError(
                f"{held}, which the model uses and a file cannot keep. Convert them to text or "
                "numbers and fit again, or pickle the fit."
            ) from error
        warn([on_data.objects_saved_as_text(sorted(encode.stand_ins))], stacklevel=3)
    write_archive(path, document)


def load(path: str | PathLike[str], records: Sequence[Record] = (), trust: bool = False) -> Any:
    """The result in a file of any format so far. Raises `FileError` if it is damaged, or if it
    would run unlisted code without `trust`."""
    path, trust = checks.file_path(path, "fit.polgp"), checks.flag("trust", trust)
    document = read_archive(path)
    try:
        with trusting(trust):
            return _restore(up_to_date(document), records)
    except NeedsTrust as error:
        raise FileError(
            f"{str(path)!r} was not opened, because {error}. If you trust whoever made the file "
            "to run code on your machine, open it with polgp.load(path, trust=True)."
        ) from None
    except ImportError as error:
        raise FileError(f"The data in {str(path)!r} need {error.name}. Install it.") from error
    except Exception as error:  # any field may hold anything
        raise unreadable(path, error) from error


def _restore(document: Document, records: Sequence[Record]) -> Any:
    decode = Decoder(_schema_with(records), document.arrays, document.content["shared"])
    return decode(document.content["fit"])
