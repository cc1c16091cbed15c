"""From format 1 to format 2.

Format 1 tagged its records with the first release's class names, and held a fit as loose parts.
It held no design: `format_1_designs.py` builds one.
"""

from typing import Any

import numpy as np

from polgp.inference.posterior.posterior import Draw
from polgp.storage.archive import Document
from polgp.storage.codec import Decoder, Encoder
from polgp.storage.format_1_designs import Function, Nodes, add_designs
from polgp.storage.schema import schema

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
    decode = Decoder(schema(), encode.arrays)
    loose = {"": parts}
    if _entries(parts["fitted"])["options"]["options"].get("noise"):
        loose["noise"] = _entries(parts["noise"])
    functions = {name: _function(nodes, decode, encode) for name, nodes in loose.items()}
    formula, data, kept = decode([parts["formula"], parts["data"], parts["kept"]])
    add_designs(functions, formula, data, kept, decode, encode)
    further = [[name, {"fit": function.fit}] for name, function in functions.items() if name]
    fit = {"fit": functions[""].fit | {"further": {"dict": further}}}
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


def _function(parts: Nodes, decode: Decoder, encode: Encoder) -> Function:
    """From the loose parts of one latent function. It still lacks its design."""
    mode = {"model": _model(parts, decode, encode), "representations": parts["representations"]}
    posterior = _entries(parts["posterior"])
    posterior["mode"] = {"conditional": mode | _entries(parts["mode"])}
    if posterior.pop("pinned"):  # draws of f were held as very precise sites
        states = decode(posterior["states"])
        posterior["states"] = encode(
            [Draw(s.weight, s.theta, s.sites.location, 1 / s.sites.precision) for s in states]
        )
    fit = _entries(parts["fitted"]) | {"posterior": {"posterior": posterior}, "further": encode({})}
    return Function(fit, *decode([parts["columns"], parts["fingerprint"]]))


def _model(parts: Nodes, decode: Decoder, encode: Encoder) -> Any:
    fields = _entries(parts["model"])
    outcomes = fields["outcomes"]["outcomes"]
    log_sigma = decode([outcomes.pop("log_sigma"), outcomes.pop("log_sigma_variance")])
    if log_sigma[0] is not None:
        outcomes["further"] = encode(np.array([log_sigma]))
        fields["family"]["gaussian family"]["further"] = encode(("noise",))
    return {"model": fields}
