"""Models ranked by how well they predict."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from polgp.errors import OptionError
from polgp.validation.loo.by_row import with_shared_clusters
from polgp.validation.pairing import paired_rows
from polgp.validation.score_table import as_result, standard_error, total


def compare(models: Mapping[str, Any]) -> pd.DataFrame:
    """Rank models by their cross-validated log score, best first.

    Args:
        models: Names, each with a fit (scored by its `loo()`) or the result of `loo` or `cv`.
            Where a fit has `groups=`, every fit is scored without each of those clusters.

    Returns:
        `elpd` and its `se`; `elpd_diff`, the difference from the best; and `se_diff`, which
        comes from the differences row by row. With `groups=`, or after `cv(groups=)` or
        `cv(time=)`, `se_diff_clustered` allows for dependence within the groups or periods.

    Raises:
        PolgpError: If the rows, outcomes, weights or schemes of validation differ.
    """
    if not isinstance(models, Mapping) or not models:
        raise OptionError("compare takes named models, as in compare({'GP': fit, 'OLS': linear}).")
    models = with_shared_clusters(models)
    frames = paired_rows({name: as_result(name, model) for name, model in models.items()})
    ranked = sorted(frames.items(), key=lambda item: -total(item[1], item[1]["elpd"]))
    best, table = ranked[0][1]["elpd"].to_numpy(), []
    for _, rows in ranked:
        elpd = rows["elpd"].to_numpy()
        line = {
            "elpd": total(rows, elpd),
            "se": standard_error(rows, elpd),
            "elpd_diff": total(rows, elpd - best),
            "se_diff": standard_error(rows, elpd - best),
        }
        if "cluster" in rows:
            line["se_diff_clustered"] = standard_error(rows, elpd - best, clustered=True)
        table.append(line)
    return pd.DataFrame(table, [name for name, _ in ranked])
