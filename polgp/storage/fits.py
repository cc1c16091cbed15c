"""Saving and loading a fit.

The designs are built again from the formula and the data. Every number that a default, a search
or a sampler chose is stored, so a later release with other defaults gives the same results.
"""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from polgp.arrays import Array
from polgp.design import Design
from polgp.design.wording import listing
from polgp.errors import FileError, OptionError, PolgpError, PolgpWarning
from polgp.fitting import Fitted
from polgp.fitting.assemble import value_rows
from polgp.fitting.models import build_designs
from polgp.latent.conditional import Conditional
from polgp.latent.model import Model
from polgp.posterior.posterior import Posterior
from polgp.report.paths import file_path
from polgp.storage.archive import read_archive, unreadable, write_archive
from polgp.storage.codec import Decoder, Encoder, Unsupported
from polgp.storage.frames import TABLE_RULES
from polgp.storage.records import fields_of, record_rules


class _DesignChanged(ValueError):
    """The formula and the data no longer give the arrays that were fitted."""


def save(fitted: Fitted, path: str | PathLike[str]) -> None:
    path, design = file_path(path, "fit.polgp"), fitted.design
    rules = [*record_rules(), *TABLE_RULES]
    encode = Encoder(rules)
    whole = {"formula": design.formula, "data": design.data, "kept": design.kept}
    whole["n_excluded"] = design.n_excluded
    try:
        content = {name: encode(part) for name, part in (whole | _split(fitted)).items()}
    except Unsupported as error:
        raise OptionError(
            f"This fit cannot be saved, because it holds {error}. Replace that, or pickle the fit."
        ) from error
    if encode.stand_ins:
        held = f"The data hold objects of type {listing(sorted(encode.stand_ins))}"
        try:
            _restore(content, Decoder(rules, encode.arrays))
        except (PolgpError, _DesignChanged) as error:
            raise OptionError(
                f"{held}, which the model uses and a file cannot keep. Convert them to text or "
                "numbers and fit again, or pickle the fit."
            ) from error
        warnings.warn(f"{held}, which are saved as text.", PolgpWarning, stacklevel=3)
    write_archive(path, content, encode.arrays)


def load(path: str | PathLike[str]) -> Fitted:
    path = file_path(path, "fit.polgp")
    content, arrays = read_archive(path)
    try:
        return _restore(content, Decoder([*record_rules(), *TABLE_RULES], arrays))
    except ImportError as error:
        raise FileError(f"The data in {str(path)!r} need {error.name}. Install it.") from error
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise unreadable(path, error) from error


def _split(fitted: Fitted) -> dict[str, Any]:
    mode = fitted.posterior.mode
    return {
        "fitted": fields_of(fitted, "design", "posterior", "noise"),
        "columns": list(fitted.design.columns),
        "fingerprint": _fingerprint(fitted.design),
        "model": fields_of(fitted.model, "rows"),
        "representations": mode.layout.representations,
        "mode": fields_of(mode, "model", "layout"),
        "posterior": fields_of(fitted.posterior, "mode"),
        "noise": fitted.noise and _split(fitted.noise),
    }


def _restore(content: dict[str, Any], decode: Decoder) -> Fitted:
    parts = {name: decode(part) for name, part in content.items()}
    try:
        return _rebuild(parts, as_r=True)
    except (PolgpError, _DesignChanged):  # The first release read some formulas otherwise than R.
        return _rebuild(parts, as_r=False)


def _rebuild(parts: dict[str, Any], as_r: bool) -> Fitted:
    design, noise_design = build_designs(
        parts["formula"], parts["data"], parts["fitted"]["options"], as_r=as_r
    )
    noise = None if noise_design is None else _join(parts["noise"], noise_design, None)
    design = replace(design, kept=parts["kept"], n_excluded=parts.get("n_excluded", 0))
    return _join(parts, design, noise)


def _join(parts: dict[str, Any], design: Design, noise: Fitted | None) -> Fitted:
    (sums, sizes), found = parts["fingerprint"], _fingerprint(design)[0]
    alike = parts["columns"] == list(design.columns) and found.shape == sums.shape
    if not alike or np.any(np.abs(found - sums) > 1e-8 * sizes):
        raise _DesignChanged("its formula and data do not give the arrays that were fitted")
    first_of_each = np.unique(parts["model"]["row_of"], return_index=True)[1]
    model = Model(rows=value_rows(design.encoded)[first_of_each], **parts["model"])
    mode = Conditional(model, model.layout(parts["representations"]), **parts["mode"])
    posterior = Posterior(mode, **parts["posterior"])
    return Fitted(design=design, posterior=posterior, noise=noise, **parts["fitted"])


def _fingerprint(design: Design) -> Array:
    """A sum over each column of the design that any recoding would change, and its scale."""
    encoded = design.encoded
    mixing = np.sin(np.arange(1.0, len(encoded.offset) + 1))
    columns = (*encoded.X.T, *encoded.H.T, encoded.offset)
    return np.array([(mixing @ column, np.abs(column).sum()) for column in columns]).T
