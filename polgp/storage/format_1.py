"""From format 1 to format 2.

Format 1 tagged its records with the first release's class names, and held a fit as loose parts.
It held no design, so that is built from the formula and the data, and must match the checksums.
A "node" is a value as JSON; `decode` and `encode` turn one into a Python value and back.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from polgp.design import Design
from polgp.errors import PolgpError
from polgp.fitting.functionals import value_rows
from polgp.fitting.rows.designs import read_designs
from polgp.inference.posterior.posterior import Draw
from polgp.storage.archive import Document
from polgp.storage.codec import Decoder, Encoder
from polgp.storage.schema import DesignChanged, schema, verified

Nodes = dict[str, Any]

_RECORD_NAMES = {
    "Options": "options",
    "Outcomes": "outcomes",
    "Gaussian": "gaussian family",
    "Binomial": "binomial family",
    "Poisson": "poisson family",
    "NegativeBinomial": "negbinomial family",
    "StudentT": "student_t family",
    "Ordinal": "ordinal family",
    "UnequalGaussian": "gaussian family",
    "LogScale": "spread family",
    "Parameter": "hyperparameter",
    "Normal": "normal prior",
    "HalfNormal": "half-normal prior",
    "UserPrior": "given prior",
    "Trend": "trend",
    "PairwiseProducts": "pairwise products",
    "Kernel": "kernel",
    "Stationary": "stationary factor",
    "Circle": "circle",
    "Sphere": "sphere",
    "Exact": "exact",
    "InducingRows": "inducing rows",
    "Harmonics": "harmonics",
    "Sines": "sines",
    "State": "state",
    "Sites": "sites",
    "WeightSites": "constraint",
}
_CONCERNS = {
    "PolgpWarning": "general",
    "ConvergenceWarning": "convergence",
    "ApproximationWarning": "approximation",
    "ExtrapolationWarning": "extrapolation",
}


def to_format_2(document: Document) -> Document:
    parts = {k: v if k == "data" else _renamed(v) for k, v in document.content.items()}
    encode = Encoder(schema(), document.arrays)
    migration = _Migration(Decoder(schema(), encode.arrays), encode)
    fit = migration.fit(parts, *migration.designs(parts))
    return Document(2, {"fit": fit, "shared": encode.shared}, encode.arrays)


def _renamed(node: Any) -> Any:
    """With every record under its name in format 2, and its fields as an object."""
    if isinstance(node, list):
        return [_renamed(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, parts),) = node.items()
    parts = _renamed(parts)
    if tag in _RECORD_NAMES:
        return {_RECORD_NAMES[tag]: dict(parts)}
    if tag == "Space":
        return {"hyperparameters": {"parameters": parts[0], "use_prior": parts[1]}}
    if tag == "Doubt":
        return {"doubt": {"concern": _CONCERNS[parts[0]], "message": parts[1]}}
    return {tag: parts}


def _entries(node: Any) -> Nodes:
    return dict(node["dict"])


class _Migration:
    """`parts` are the nodes of one fit: the mean's, or the noise model's."""

    def __init__(self, decode: Decoder, encode: Encoder) -> None:
        self.decode, self.encode = decode, encode

    def designs(self, parts: Nodes) -> tuple[Design, dict[str, Design]]:
        data, options = self.decode([parts["data"], _entries(parts["fitted"])["options"]])

        def read(rows: Any, as_r: bool) -> tuple[Design, dict[str, Design]]:
            design, further, *_ = read_designs(parts["formula"], rows, options, as_r=as_r)
            self._check(design, parts)
            for name, own in further.items():
                self._check(own, _entries(parts[name]))
            if rows is not data:
                design = replace(design, data=data)
                further = {name: replace(own, data=data) for name, own in further.items()}
            return replace(design, kept=self.decode(parts["kept"])), further

        # The first release read some formulas unlike R. And it kept values apart that differ only
        # by rounding, as they still are in a column of objects.
        exact = data.astype(dict.fromkeys(data.select_dtypes("floating"), object))
        for rows, as_r in ((data, True), (data, False), (exact, True)):
            with suppress(PolgpError, DesignChanged):
                return read(rows, as_r)
        return read(exact, False)

    def _check(self, design: Design, parts: Nodes) -> None:
        if list(design.columns) != self.decode(parts["columns"]):
            raise DesignChanged
        verified(design.encoded, self.decode(parts["fingerprint"]))

    def fit(self, parts: Nodes, design: Design, further: dict[str, Design]) -> Any:
        posterior = self.posterior(parts, self.model(parts, design))
        others = [[name, self.fit(_entries(parts[name]), own, {})] for name, own in further.items()]
        added = {"design": self.encode(design), "posterior": posterior, "further": {"dict": others}}
        return {"fit": _entries(parts["fitted"]) | added}

    def model(self, parts: Nodes, design: Design) -> Any:
        fields = _entries(parts["model"])
        outcomes = fields["outcomes"]["outcomes"]
        log_sigma = self.decode([outcomes.pop("log_sigma"), outcomes.pop("log_sigma_variance")])
        if log_sigma[0] is not None:
            outcomes["further"] = self.encode(np.array([log_sigma]))
            fields["family"]["gaussian family"]["further"] = self.encode(("noise",))
        first_of_each = np.unique(self.decode(fields["row_of"]), return_index=True)[1]
        return {"model": fields | {"rows": self.encode(value_rows(design.encoded)[first_of_each])}}

    def posterior(self, parts: Nodes, model: Any) -> Any:
        mode = {"model": model, "representations": parts["representations"]}
        mode |= _entries(parts["mode"])
        fields = _entries(parts["posterior"])
        if fields.pop("pinned"):  # draws of f were held as very precise sites
            states = self.decode(fields["states"])
            fields["states"] = self.encode(
                [Draw(s.weight, s.theta, s.sites.location, 1 / s.sites.precision) for s in states]
            )
        return {"posterior": fields | {"mode": {"conditional": mode}}}
