"""From a call with several latent functions to their designs."""

from typing import NamedTuple

import pandas as pd

from polgp.arrays import Mask
from polgp.data import limits
from polgp.design import Design, build_design, formula_columns, with_derived_columns
from polgp.design.joining import Joined, join
from polgp.design.user_curve import Curve, read_curve, with_known_inputs
from polgp.errors import FormulaError, PolgpError, SizeError
from polgp.fitting.fitted import Fitted
from polgp.fitting.model.build import outcome_design
from polgp.fitting.options import Options
from polgp.report.cells import label

MOST_COEFFICIENTS = 3_000  # they are factored densely, at every step of the search


class JointDesigns(NamedTuple):
    written: dict[str, Design]  # each formula's own, by its prefix
    names: tuple[str, ...]  # of the latent functions
    joined: Joined
    curve: Curve | None


def joint_designs(
    formula: str, data: pd.DataFrame, options: Options, like: Fitted | None, keep: Mask | None
) -> JointDesigns:
    others = options.parameters or ({} if options.zero is None else {"zero": options.zero})
    also, curve, own = list[str](), None, formula
    if options.parameters:
        curve, own = read_curve(formula, data, list(options.parameters))
    for name, text in others.items():
        try:
            data = with_derived_columns(text, data, options.panel)
        except PolgpError as error:
            raise type(error)(f"In the formula of {name}: {error}") from error
        also += formula_columns(text, data, options.panel)
    earlier, smooth = like.written if like else {}, options.kernel != "none"
    main = outcome_design(own, data, options, also, earlier.get(""), keep)
    written = {"": main} | {
        name: build_design(
            text,
            main.data,
            outcome=None,
            joint_kernel=smooth,
            like=earlier.get(name),
            panel=options.panel,
            whole=data,
        )
        for name, text in others.items()
    }
    _check_terms(written, options)
    assert main.response is not None
    levels, latents = [label(level) for level in main.response.levels], list(written.items())
    if curve is not None:
        main, latents = with_known_inputs(main, formula), latents[1:]
    elif options.family == "multinomial":
        latents = [(level, main) for level in levels]
    elif not options.parallel:
        latents += [(level, main) for level in levels[1:-1]]
    _check_size([design for _, design in latents])
    return JointDesigns(written, tuple(name for name, _ in latents), join(main, latents), curve)


def _check_terms(written: dict[str, Design], options: Options) -> None:
    if written[""].absorbed:
        raise FormulaError(
            f"{options.joint_causes[0]} takes no absorbed effects. Write (1 | g), or C(g) for up "
            f"to {limits.MAX_LEVELS:,} large groups."
        )
    if options.family == "multinomial" and written[""].recipe.offsets:
        raise FormulaError("An offset would move every category alike. Leave it out.")
    for name, design in list(written.items())[1:]:
        if design.recipe.offsets:
            where = "the curve itself" if options.parameters else "the formula of the count"
            raise FormulaError(f"The formula of {name} takes no offset. Put it in {where}.")
        if design.aliases:
            raise FormulaError(
                f"The formula of {name} has collinear or empty columns. Remove them. "
                + design.aliases.note
            )


def _check_size(latents: list[Design]) -> None:
    """Each row becomes one for every function, with every function's columns."""
    columns = sum(len(design.columns) for design in latents)
    most_rows = limits.MAX_TREND_CELLS // (len(latents) * (columns + len(latents)))
    if columns > MOST_COEFFICIENTS:
        raise SizeError(
            f"The {len(latents)} latent functions have {columns:,} coefficients, and the limit is "
            f"{MOST_COEFFICIENTS:,}. Merge categories, or write a large factor as (1 | g)."
        )
    if len(latents[0].frame) > most_rows:
        raise SizeError(
            f"{len(latents)} latent functions with {columns:,} coefficients take up to "
            f"{most_rows:,} rows, not {len(latents[0].frame):,}. Merge categories, drop "
            "predictors, or collapse like rows and give weight_type='frequency'."
        )
