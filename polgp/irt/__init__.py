"""Ideal points from votes or survey answers. `polgp.irt` is the function in `interface.py`.

answer_sheet, answer_codes, responses      the data, as categories of people by items
likelihood, item_model                     the model
starting_values, hmc, sampler              MCMC
posterior_draws, scaling                   the fit
estimates, display, cross_validation       what is read from it
"""
