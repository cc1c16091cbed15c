import inside
from numpy.testing import assert_allclose
from surveys import survey

from polgp import gp


def test_sketched_variances_leave_long_averages_as_they_were(monkeypatch):
    inputs = ["x", "z", "lon", "lat"]
    lengths = {
        f"lengthscale[{n}]": length for n, length in zip(inputs, [1, 1, 15, 12], strict=True)
    }
    options = {"kernel": "se", "rank": 512, "hyperparameters": lengths | {"sigma_f": 1}}
    fit = gp("vote ~ " + " + ".join(inputs), survey(5_200), "binomial", **options)
    arguments = {"variables": ["x", "z"], "values": {"z": (-1, 1)}}
    sketched, groups = fit.ame(**arguments), fit.ame("x", by="state")
    inside.override(monkeypatch, sketched_rows=10**9)
    whole = fit.ame(**arguments)
    assert not sketched.params.equals(whole.params)
    assert_allclose(sketched.params / whole.bse, whole.params / whole.bse, atol=0.02)
    assert_allclose(sketched.bse, whole.bse, rtol=0.01)
    assert groups.params.equals(fit.ame("x", by="state").params)
