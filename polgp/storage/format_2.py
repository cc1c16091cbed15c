"""Format 2 stored the prior that effects were estimated with. It now follows from the fit."""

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
    return node
