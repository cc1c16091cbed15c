"""When two fits count as giving the same answer."""

from numpy.testing import assert_allclose


def assert_effects_agree(fit, reference, shift=0.1, ratio=0.05, **asked):
    """Estimates within `shift` standard errors, and standard errors within `ratio`."""
    ours, theirs = fit.ame(**asked), reference.ame(**asked)
    assert_allclose((ours.params - theirs.params) / theirs.bse, 0, atol=shift)
    assert_allclose(ours.bse, theirs.bse, rtol=ratio)
