"""Draws for ArviZ, which is an optional dependency."""

from typing import Any

from polgp.errors import OptionError


def data_tree(groups: dict[str, Any], **options: Any) -> Any:
    try:
        from arviz_base import from_dict
    except ImportError as error:
        raise OptionError("to_arviz() needs ArviZ: pip install arviz-base.") from error
    return from_dict(groups, **options)
