"""From format 2 to format 3.

Format 2 stored the prior that effects were estimated with, which now follows from the fit. A fit
of the first release that was saved again kept two old ways: a random intercept as a kernel with no
factors, and a mark on a formula that was read as formulaic reads it. Notes, titles and contrasts
were bare text.
"""

from typing import Any

import numpy as np

from polgp.data.panel import Step
from polgp.report.contrast_labels import SLOPE, ContrastLabel, difference
from polgp.storage.archive import Document
from polgp.storage.codec import Decoder, Encoder
from polgp.storage.format_1_designs import Function, add_designs
from polgp.storage.schema import schema


def to_format_3(document: Document) -> Document:
    encode = Encoder(schema(), document.arrays)
    content = _converted(document.content, encode)
    if (fit := document.content["fit"].get("fit")) and not _recipe(fit).get("as_r", True):
        encode.shared = content["shared"]
        _rebuild(content["fit"]["fit"], Decoder(schema(), encode.arrays), encode)
    _separate_parts(content)
    return Document(3, content, encode.arrays)


def _recipe(fit: dict[str, Any]) -> dict[str, Any]:
    return fit["design"]["design"]["recipe"]["recipe"]


def _rebuild(fit: dict[str, Any], decode: Decoder, encode: Encoder) -> None:
    fits = {"": fit, **{name: other["fit"] for name, other in fit["further"]["dict"]}}
    designs = {name: fields["design"]["design"] for name, fields in fits.items()}
    functions = {
        name: Function(fits[name], *decode([design["columns"], design["checksums"]]))
        for name, design in designs.items()
    }
    formula, data, kept = decode([designs[""][field] for field in ("formula", "data", "kept")])
    add_designs(functions, formula, data, kept, decode, encode)


def _converted(node: Any, encode: Encoder) -> Any:
    if isinstance(node, list):
        return [_converted(item, encode) for item in node]
    if not isinstance(node, dict):
        return node
    old, node = node, {key: _converted(value, encode) for key, value in node.items()}
    if len(node) != 1 or not isinstance(fields := next(iter(node.values())), dict):
        return node
    _type_texts(next(iter(node)), fields, encode)
    if "posterior" in node:
        wider = fields.pop("wider", None)
        fields["unshrunk_trend"] = wider and wider["wider prior"]["trend"]
    elif "fit" in node:
        fields["replaces_anova"] = bool(old["fit"]["options"]["options"].get("kernel_cause"))
        fields.pop("asked", None)
    elif "options" in node:
        for name in ("kernel_cause", "warped", "rival_starts", "may_interpolate"):
            fields.pop(name, None)
        if fields.pop("subset", None) is not None:
            raise ValueError("it holds a subset that was never applied")
    elif "anova features" in node:
        fields.pop("caution", None)
    elif "recipe" in node:
        fields.pop("as_r", None)
    elif "kernel" in node and fields["factors"] == {"tuple": []}:
        sigma = np.array([Decoder(schema(), encode.arrays)(fields["sigma"])])
        return {"grouped term": {"group": fields["group"], "values": encode(sigma)}}
    return node


def _type_texts(record: str, fields: dict[str, Any], encode: Encoder) -> None:
    """In place. Designs that came from format 1 have their notes typed already."""

    def typed(text: Any) -> Any:
        return {"message": {"text": text}} if isinstance(text, str) else text

    if "notes" in fields:
        notes = fields["notes"]["tuple"] if isinstance(fields["notes"], dict) else fields["notes"]
        notes[:] = map(typed, notes)
        if record == "panel effects":
            notes[0]["message"]["kind"] = "estimand of did"
            notes[1]["message"]["kind"] = "row counts of did"
    if "title" in fields:  # the result of a research design
        labels = Decoder(schema(), encode.arrays)(fields["labels"])
        fields["labels"] = encode(labels.assign(contrast=list(map(_contrast, labels["contrast"]))))
        fields["title"] = typed(fields["title"])
    elif record == "aliased columns":
        fields["note"] = typed(fields["note"] or None)
    elif record == "response":
        fields.pop("doubts", None)  # the fit has them too
    elif record == "timing":
        fields["step"] = {"period length": Step.parse(fields["step"])._asdict()}


def _contrast(text: str) -> ContrastLabel:
    """A design had a slope or a difference, whose lower value may be in brackets."""
    if text == "dy/dx":
        return SLOPE
    high, _, low = text.partition(" - (")
    if str(bracketed := difference(high, low.removesuffix(")"))) == text:
        return bracketed
    return difference(*text.rsplit(" - ", 1))


def _separate_parts(node: Any) -> None:
    """In place. The noise's model was a fit of its own, and loading gave designs their clusters."""
    for child in node.values() if isinstance(node, dict) else node:
        if isinstance(child, dict | list):
            _separate_parts(child)
    if not (isinstance(node, dict) and len(node) == 1 and "fit" in node):
        return
    fit = node["fit"]
    further = [(name, other["fit"]) for name, other in fit["further"]["dict"]]
    parts = fit.pop("written", {"dict": []})["dict"]
    parts += [[name, other["design"]] for name, other in further]
    fit["parts"] = {"dict": parts}
    fit["further"] = {"dict": [[name, other["posterior"]] for name, other in further]}
    for design in (fit["design"], *(design for _, design in parts)):
        design["design"]["clusters"] = fit["options"]["options"]["groups"]
