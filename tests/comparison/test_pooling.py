from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from surveys import survey

from polgp import OptionError, gp, pool, table

DATA = survey(90)


def imputed_fits(**options):
    rng = np.random.default_rng(0)
    frames = [DATA.assign(z=DATA.z.mask(DATA.index < 30, rng.normal(size=90))) for _ in range(4)]
    return [gp("y ~ x + z*d + party", frame, kernel="none", **options) for frame in frames]


def rubin(parts):
    """The estimates, their covariance, and the share of the variance that is between."""
    estimates = np.array([part.params for part in parts])
    between = (1 + 1 / len(parts)) * np.cov(estimates.T)
    total = np.mean([part.cov() for part in parts], axis=0) + between
    return estimates.mean(axis=0), total, np.diag(between) / np.diag(total)


def test_rubins_rules():
    fits = imputed_fits(cov_type="posterior")
    estimate, total, share = rubin([fit.ame() for fit in fits])
    pooled, null = pool(fits), stats.t(3 / share**2, estimate, np.sqrt(np.diag(total)))
    assert_allclose(pooled.params, estimate)
    assert_allclose(pooled.cov(), total)
    assert_allclose(pooled.conf_int().T, null.interval(0.95))
    assert_allclose(pooled.pvalues, 2 * np.minimum(null.cdf(0), null.sf(0)))
    assert "Pooled over 4 imputations" in str(table({"MI": pooled}))


def test_few_clusters_get_barnard_and_rubins_degrees_of_freedom():
    parts = [fit.ame() for fit in imputed_fits(groups="state")]
    estimate, total, share = rubin(parts)
    complete = np.mean([part.source.by_term.df for part in parts], axis=0)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    df = 1 / (share**2 / 3 + 1 / observed)
    expected = stats.t.interval(0.95, df, estimate, np.sqrt(np.diag(total)))
    assert_allclose(pool(parts).conf_int().T, expected)


def test_differences_of_pooled_effects_are_pooled_differences():
    parts = [fit.ame("z", by="party") for fit in imputed_fits()]
    estimate, total, _ = rubin([part.differences() for part in parts])
    differences = pool(parts).differences()
    assert_allclose(differences.params, estimate)
    assert_allclose(differences.bse, np.sqrt(np.diag(total)))


def test_rows_are_matched_by_name():
    first, second, *_ = imputed_fits()
    straight = pool([first.ame(["x", "z"]), second.ame(["x", "z"])])
    crossed = pool([first.ame(["x", "z"]), second.ame(["z", "x"])])
    pd.testing.assert_frame_equal(straight.to_frame(), crossed.to_frame())


def test_unlike_results_are_refused():
    first, second, *_ = imputed_fits()
    for results, message in [
        ([first], "two or more"),
        (first, "two or more"),
        ([DATA, DATA], "two or more"),
        ([first.ame("x"), second.ame("z")], "do not both have the effect 'x'"),
        ([first.ame(), second.margins()], "Cannot pool"),
    ]:
        with pytest.raises(OptionError, match=message):
            pool(results)


def test_a_note_that_not_all_have_names_its_imputations():
    parts = [fit.ame() for fit in imputed_fits()]
    parts[1::2] = [replace(part, notes=[*part.notes, "Doubtful."]) for part in parts[1::2]]
    assert pool(parts).notes[1:] == [*parts[0].notes, "[Imputation 2, 4] Doubtful."]
