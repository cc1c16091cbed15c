"""What a paper's methods section and bibliography need."""

from importlib.metadata import version

from polgp.effects.captions import quantity, uncertainty
from polgp.fitting import Fitted
from polgp.report.cells import label

_REFERENCES = {
    "Bell and McCaffrey 2002": (
        "Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear "
        "regression with multi-stage samples. Survey Methodology 28."
    ),
    "Binder 1983": (
        "Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex "
        "surveys. International Statistical Review 51."
    ),
    "Duck-Mayr n.d.": (
        "Duck-Mayr, J. (n.d.). Inference in Gaussian process models for political science."
    ),
    "Durrande et al. 2013": (
        "Durrande, N., Ginsbourger, D., Roustant, O. and Carraro, L. (2013). ANOVA kernels and "
        "RKHS of zero mean functions for model-based sensitivity analysis. Journal of Multivariate "
        "Analysis 115."
    ),
    "Rasmussen and Williams 2006": (
        "Rasmussen, C. E. and Williams, C. K. I. (2006). Gaussian Processes for Machine Learning. "
        "MIT Press."
    ),
    "Riihimäki and Vehtari 2010": (
        "Riihimäki, J. and Vehtari, A. (2010). Gaussian processes with monotonicity information. "
        "Proceedings of AISTATS 13."
    ),
}
_KERNELS = {
    "se": "squared exponential",
    "auto": "squared exponential",
    "matern52": "Matérn 5/2",
    "matern32": "Matérn 3/2",
}
_FAMILIES = {
    "gaussian": "Gaussian errors",
    "student_t": "Student-t errors",
    "negbinomial": "a negative binomial likelihood",
    "poisson": "a Poisson likelihood",
    "ordinal": "a cumulative ordinal likelihood",
    "duration": "a piecewise-constant hazard",
}
_METHODS = {
    "map": "set at their posterior mode",
    "ml": "set by maximum marginal likelihood",
    "integrate": "integrated over by importance sampling",
}
_APPROXIMATIONS = {
    "laplace": "Laplace's method",
    "ep": "expectation propagation",
    "vi": "variational inference",
}


def cite() -> str:
    """BibTeX for polgp, and for the paper whose marginal effects it follows."""
    return (
        "@misc{polgp,\n"
        "  author = {{The polgp developers}},\n"
        "  title = {polgp: {G}aussian process regression for social scientists},\n"
        "  year = {2026},\n"
        f"  note = {{Python package, version {version('polgp')}}}\n"
        "}\n\n"
        "@unpublished{duckmayr,\n"
        "  author = {Duck-Mayr, JBrandon},\n"
        "  title = {Inference in {G}aussian Process Models for Political Science},\n"
        "  note = {Manuscript}\n"
        "}\n"
    )


def methods_paragraph(fitted: Fitted) -> str:
    text = " ".join([*_model(fitted), *_estimation(fitted)])
    cited = [reference for key, reference in _REFERENCES.items() if key in text]
    return "\n".join([text, *[""] * bool(cited), *cited])


def _model(fitted: Fitted) -> list[str]:
    design, options, model = fitted.design, fitted.options, fitted.model
    kind = "a Gaussian process regression (Rasmussen and Williams 2006)"
    kind = kind if model.is_smooth else "a regression under weak priors"
    family = _FAMILIES.get(options.family, f"a {options.family} likelihood")
    family = family.replace("likelihood", "quasi-likelihood") if model.is_quasi else family
    link = f" and the {options.link} link" * (options.link != "identity" and not design.spells)
    said = [
        f"We fitted {design.formula} to {fitted.nobs:,} "
        f"{'subjects' if design.spells else 'observations'} as {kind}, with {family}{link}, in "
        f"polgp {version('polgp')}."
    ]
    if design.n_dropped:
        said.append(f"Of the rows supplied, {design.n_dropped:,} could not be used.")
    kernels = dict.fromkeys(s.kernel or options.kernel for t in design.terms for s in t.smooths)
    if "anova" in kernels:
        said.append(
            "Beside a linear trend, an ANOVA kernel (Durrande et al. 2013) allowed smooth main "
            "effects and interactions of up to three predictors."
        )
    elif kernels:
        names = " and ".join(dict.fromkeys(_KERNELS.get(name, name) for name in kernels))
        said.append(f"The mean function was {options.mean}, and the covariance {names}.")
    curves = [f"{name} {own}" for name, own in options.parameters.items()]
    shapes = [f"{way} in {name}" for name, way in options.monotone.items()]
    parts = {
        "Fixed effects were absorbed for {}.": " and ".join(design.absorbed_labels),
        "The curve's parameters were modelled as {}.": "; ".join(curves),
        "The log of the errors' scale was modelled as {}.": options.noise,
        "The log odds of a certain zero were modelled as {}.": options.zero,
        "Effects could differ by {}.": "threshold" * (not options.parallel),
        "The function was held {} (Riihimäki and Vehtari 2010).": " and ".join(shapes),
        f"The {options.weight_type} weights were {{}}.": options.weights,
    }
    return said + [sentence.format(label(own)) for sentence, own in parts.items() if own]


def _estimation(fitted: Fitted) -> list[str]:
    options, model, said = fitted.options, fitted.model, []
    if options.method == "mcmc":
        said.append(
            f"We sampled the posterior by MCMC, in {options.chains} chains of {options.draws:,} "
            "draws."
        )
    else:
        if model.space.free.any():
            said.append(f"Hyperparameters were {_METHODS[options.method]}.")
        if not model.family.gaussian:
            said.append(f"The posterior was approximated by {_APPROXIMATIONS[options.latent]}.")
    if held := ", ".join(f"{name} = {own:g}" for name, own in options.hyperparameters.items()):
        said.append(f"We fixed {held}.")
    if options.priors or options.beta_prior is not None:
        said.append("Some priors were our own, and not the package's defaults.")
    wider = ", estimated under a widened prior to limit smoothing bias"
    said.append(
        f"We report average marginal effects on {quantity(fitted, 'response')}"
        f"{' (Duck-Mayr n.d.)' * model.is_smooth}{wider * bool(fitted.posterior.wider)}."
    )
    errors = uncertainty(fitted)
    errors = f"from the {errors}" if fitted.sandwich is None else errors
    source = ", following Bell and McCaffrey 2002" * ("CR2" in errors)
    source = ", following Binder 1983" if fitted.survey is not None else source
    return [*said, f"Standard errors are {errors}{source}."]
