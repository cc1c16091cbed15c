"""From format 2 to format 3.

Format 2 stored the prior that effects were estimated with, which now follows from the fit.
"""

from typing import Any

from polgp.storage.archive import Document


def to_format_3(document: Document) -> Document:
    return Document(3, _converted(document.content), document.arrays)


def _converted(node: Any) -> Any:
    if isinstance(node, list):
        return [_converted(item) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: _converted(value) for key, value in node.items()}
    if len(node) == 1 and isinstance(fields := node.get("posterior"), dict):
        wider = fields.pop("wider", None)
        fields["unshrunk_trend"] = wider and wider["wider prior"]["trend"]
    if isinstance(fields := node.get("anova features"), dict):
        fields.pop("caution", None)
    if len(node) == 1 and isinstance(fields := node.get("fit"), dict):
        _convert_fit(fields)
    if len(node) == 1 and isinstance(fields := node.get("study"), dict):
        _convert_options(fields["options"]["options"])
    return node


def _convert_fit(fit: dict[str, Any]) -> None:
    """The noise's model was a fit of its own, and loading gave each design the fit's clusters."""
    options = fit["options"]["options"]
    fit["replaces_anova"] = bool(options.get("kernel_cause"))
    _convert_options(options)
    fit.pop("asked", None)
    further = [(name, own["fit"]) for name, own in fit.pop("further", {"dict": []})["dict"]]
    parts = fit.pop("written", {"dict": []})["dict"] + [[k, own["design"]] for k, own in further]
    fit["parts"] = {"dict": parts}
    fit["further"] = {"dict": [[name, own["posterior"]] for name, own in further]}
    for design in (fit["design"], *(own for _, own in parts)):
        design["design"]["clusters"] = options["groups"]


def _convert_options(options: dict[str, Any]) -> None:
    """These steered one search, and mean nothing once it is over."""
    for name in (
        "subset",
        "kernel_cause",
        "warped",
        "rival_starts",
        "may_interpolate",
        "flat_trend",
    ):
        options.pop(name, None)
