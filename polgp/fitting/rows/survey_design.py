"""Reading a survey's design from all of its rows, used in the fit or not."""

import numpy as np
import pandas as pd

from polgp.arrays import Array, Indices, Mask
from polgp.data.columns import as_numbers, is_missing
from polgp.design import column, read_groups, read_weights
from polgp.errors import DataError
from polgp.fitting.options import Options
from polgp.fitting.rows.sample import nested, read_strata
from polgp.inference.variances.survey import Replicates, Strata, Survey
from polgp.messages import Doubt, on_data
from polgp.wording import count_rows


def read_survey(
    data: pd.DataFrame, used: Mask, options: Options
) -> tuple[Survey | None, list[Doubt]]:
    """The strata or replicate weights of the `used` rows (a mask over `data`), and any doubts."""
    if options.replicates:
        return _read_replicates(data, used, options), []
    if not options.is_survey:
        return None, []
    stratum, names = np.zeros(len(data), dtype=np.intp), ["the sample"]
    if options.strata is not None:
        stratum, names = read_strata(data, options)
        for name in options.strata_columns:
            _check_known(name, "strata", is_missing(data[name])[used])
    unit = read_groups(data, options.groups[0], "groups")[0] if options.groups else None
    placed = (stratum >= 0) & (True if unit is None else unit >= 0)
    counted = stratum[placed]
    if unit is not None:
        counted = counted[np.unique(nested(unit[placed], counted), return_index=True)[1]]
    drawn = np.bincount(counted, minlength=len(names)).astype(float)
    fraction = np.zeros(len(names))
    if options.fpc is not None:
        fraction = _read_fractions(data, used, options.fpc, stratum[used], drawn, names)
    present = np.unique(stratum[used])
    if options.weights is None and np.ptp(fraction[present]) > 1e-9:
        raise DataError(
            f"The strata were sampled at different rates (see {options.fpc!r}), so the rows need "
            "weights=: each stratum's population over its sample."
        )
    lone = [names[h] for h in present if drawn[h] == 1 and fraction[h] < 1]
    if len(lone) == len(present):
        raise DataError(
            "Every stratum has one primary unit, so no variance can be measured within them. "
            "Merge strata in pairs, or check that groups= names the units within strata=."
        )
    return Strata(stratum[used], drawn, fraction), [on_data.lone_primary_units(lone)] * bool(lone)


def _check_known(name: str, argument: str, missing: Mask) -> None:
    if missing.any():
        raise DataError(
            f"{name!r} (in {argument}) is missing in {count_rows(int(missing.sum()))}. Fill it, or "
            "leave those rows out with subset=."
        )


def _read_fractions(
    data: pd.DataFrame, used: Mask, name: str, stratum: Indices, drawn: Array, labels: list[str]
) -> Array:
    """From population sizes, or from sampling fractions if none is over 1."""
    series = column(data, name, "fpc")[used]
    _check_known(name, "fpc", is_missing(series))
    values, given = as_numbers(series), np.full(len(drawn), np.nan)
    given[stratum] = values
    if (varies := ~np.isclose(values, given[stratum], rtol=1e-6)).any():
        raise DataError(
            f"{name!r} (in fpc) varies within {labels[stratum[varies][0]]!r}. Give each stratum "
            "one population size, counted in primary units, or one sampling fraction."
        )
    with np.errstate(divide="ignore"):
        fraction = np.nan_to_num(given if values.max() <= 1 else drawn / given)
    if (bad := np.flatnonzero((fraction < 0) | (fraction > 1 + 1e-6))).size:
        raise DataError(
            f"{name!r} (in fpc) is {given[bad[0]]:g} in {labels[bad[0]]!r}, from which "
            f"{drawn[bad[0]]:,.0f} primary units were drawn. Give population sizes of at least "
            "that, or sampling fractions throughout."
        )
    return np.minimum(fraction, 1)


def _read_replicates(data: pd.DataFrame, used: Mask, options: Options) -> Replicates:
    assert options.weights is not None and options.replicate_scale is not None
    weights = read_weights(data[[options.weights]][used], options.weights)
    ratios = np.empty((len(options.replicates), len(weights)))
    for replicate, name in zip(ratios, options.replicates, strict=True):
        series = column(data, name, "replicates")[used]
        _check_known(name, "replicates", is_missing(series))
        replicate[:] = as_numbers(series) / weights
    # Each replicate weighs the same population as the full sample does.
    if not 0.5 < (typical := float(np.mean(ratios @ weights) / weights.sum())) < 2:
        raise DataError(
            f"The replicates sum to {typical:.2g} times the weights {options.weights!r}. If they "
            "are factors, multiply each by the weights first."
        )
    return Replicates(ratios, np.broadcast_to(options.replicate_scale, len(ratios)).astype(float))
