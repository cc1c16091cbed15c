"""The second step of a fit: from a model frame to its priors and likelihood."""

from dataclasses import replace

from polgp.errors import SizeError
from polgp.fitting.model.coupled_model import coupled_model
from polgp.fitting.model.single_model import check_further_keys, mean_model
from polgp.fitting.model.specification import Latent, Specification
from polgp.fitting.priors.anova_prior import AnovaPrior, read_anova
from polgp.fitting.priors.default_kernel import replaced_kernel_doubts, with_kernel
from polgp.fitting.rows.frame import ModelFrame
from polgp.fitting.rows.panels import short_panel_messages
from polgp.inference.search.representation import check_group_sizes

MOST_SAMPLED_ROWS = 100_000  # each of hundreds of values of θ takes a pass over them


def build_model(frame: ModelFrame, anova: AnovaPrior = read_anova) -> Specification:
    """Refuses what is too large to fit, before any search."""
    design, options = frame.design, frame.options
    if options.method in ("integrate", "mcmc") and len(design.frame) > MOST_SAMPLED_ROWS:
        raise SizeError(
            f"method={options.method!r} takes up to {MOST_SAMPLED_ROWS:,} rows, not "
            f"{len(design.frame):,}. So many rows pin the hyperparameters down: use method='map'."
        )
    if frame.designs.coupled:
        model, latents = coupled_model(frame.designs, options, anova)
    else:
        chosen = with_kernel(options, design)
        model = mean_model(frame.observed, chosen, anova)
        latents = [Latent("", frame.observed, chosen, model)]
    check_group_sizes(model, [column.name for column in design.inputs])

    # The kernel stays "auto" where it came to different ones.
    smooth, doubts = [latent for latent in latents if latent.model.is_smooth] or latents[:1], []
    if len({latent.options.kernel for latent in smooth}) == 1:
        doubts = replaced_kernel_doubts(options, smooth[0].design)
        options = replace(options, kernel=smooth[0].options.kernel)
    for name in options.further:
        check_further_keys(name, frame.designs.parts[name], options)
    messages = (*doubts, *frame.messages, *short_panel_messages(design, options))
    return Specification(frame, options, model, tuple(latents), messages, bool(doubts))
