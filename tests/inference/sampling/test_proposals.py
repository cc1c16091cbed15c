"""The proposal's density, draws and turns must all describe one distribution."""

import numpy as np
import pytest
from scipy import stats

from polgp.inference.sampling.proposals import Proposal

SHARES, CENTRES = np.array([0.7, 0.3]), np.array([[0.0, 1.0], [2.0, -1.0]])
SCATTERS = np.array([[[1.0, 0.6], [0.6, 0.5]], [[0.2, -0.3], [-0.3, 4.0]]])
PROPOSAL = Proposal(SHARES, CENTRES, SCATTERS, df=5.0)


def test_density_is_the_mixture():
    points = np.random.default_rng(0).normal(0, 3, (20, 2))
    parts = [stats.multivariate_t(CENTRES[k], SCATTERS[k], 5).pdf(points) for k in (0, 1)]
    assert np.ptp(PROPOSAL.log_density(points) - np.log(SHARES @ parts)) < 1e-12


@pytest.mark.parametrize("angle", [0.0, 0.8, 2.0])
def test_turns_preserve_the_mixture(angle):
    rng = np.random.default_rng(0)
    turned = [PROPOSAL.turn(p, angle, rng) for p in PROPOSAL.transform(rng.random((4000, 4)))]
    for axis in ([1, 0], [0, 1], [1, -1]):
        marginal = stats.t(5, CENTRES @ axis, np.sqrt(SCATTERS @ axis @ axis))
        shares = marginal.cdf((np.array(turned) @ axis)[:, None]) @ SHARES
        assert stats.kstest(shares, "uniform").pvalue > 0.001
