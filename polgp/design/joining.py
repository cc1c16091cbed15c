"""The designs of several latent functions, side by side as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from polgp.data.variables import Variable
from polgp.design.design import Design, Encoded
from polgp.design.kernel_inputs import WrittenTerm
from polgp.errors import FormulaError


class Joined(NamedTuple):
    whole: Design  # every input once, and each function's terms and trend under its prefix
    latents: list[Design]  # each function's own terms and trend, over the whole's inputs


def prefixed(name: str, key: str) -> str:
    return f"{name}.{key}" if name else key


def join(main: Design, latents: Sequence[tuple[str, Design]]) -> Joined:
    """`main` has the outcome and the offset. A design may serve several functions."""
    designs = list(dict.fromkeys([main, *(design for _, design in latents)]))
    first = dict(zip(designs, np.cumsum([0, *(len(d.inputs) for d in designs)]), strict=False))
    variables = _variables(designs, latents)
    recipes = {name: recipe for d in designs for name, recipe in d.recipe.derived.recipes.items()}
    shared = replace(
        main,
        variables=variables,
        frame=pd.DataFrame(
            {name: d.frame[name] for d in designs for name in d.frame}, main.frame.index
        ),
        inputs=tuple(kernel_input for d in designs for kernel_input in d.inputs),
        recipe=replace(
            main.recipe,
            factors={label: factor for d in designs for label, factor in d.recipe.factors.items()},
            sources=tuple(source for d in designs for source in d.recipe.sources),
            derived=replace(main.recipe.derived, recipes=recipes),
        ),
        notes=tuple(dict.fromkeys(note for d in designs for note in d.notes)),
    )
    X = np.hstack([d.encoded.X for d in designs])
    by_function = [
        replace(
            shared,
            # Those of the other functions are needed for the inputs, but have no effect here.
            variables={
                name: design.variables.get(name, replace(variable, role="offset"))
                for name, variable in variables.items()
            },
            terms=tuple(_shifted(term, int(first[design])) for term in design.terms),
            columns=design.columns,
            plain_terms=design.plain_terms,
            encoded=Encoded(X, design.encoded.H, np.zeros(len(X))),
            recipe=replace(shared.recipe, blocks=design.recipe.blocks, offsets=()),
        )
        for _, design in latents
    ]
    named = [(name, design) for (name, _), design in zip(latents, by_function, strict=True)]
    edges = np.cumsum([0, *(len(design.columns) for design in by_function)]).tolist()
    whole = replace(
        shared,
        terms=tuple(
            replace(term, label=term.label and prefixed(name, term.label), trend_columns=())
            for name, design in named
            for term in design.terms
        ),
        columns=tuple(prefixed(name, key) for name, design in named for key in design.columns),
        plain_terms={
            prefixed(name, label): tuple(start + j for j in columns)
            for (name, design), start in zip(named, edges, strict=False)
            for label, columns in design.plain_terms.items()
        },
        encoded=Encoded(
            X, np.hstack([design.encoded.H for design in by_function]), main.encoded.offset
        ),
        recipe=replace(
            shared.recipe, blocks=tuple(b for d in by_function for b in d.recipe.blocks)
        ),
    )
    return Joined(whole, by_function)


def _variables(
    designs: Sequence[Design], latents: Sequence[tuple[str, Design]]
) -> dict[str, Variable]:
    merged: dict[str, Variable] = {}
    for reading in (variable for design in designs for variable in design.variables.values()):
        known = merged.setdefault(reading.name, reading)
        if (known.kind, known.levels) != (reading.kind, reading.levels):
            raise FormulaError(
                f"The formulas read {reading.name!r} differently: as numbers in one and as levels "
                "in another, or with levels in another order. Write it alike in each, or use a "
                "copy of the column in one."
            )
        role = known.role if known.role == reading.role else "predictor"
        merged[reading.name] = replace(known, role=role, stepped=known.stepped or reading.stepped)
    return {
        key: replace(
            variable,
            columns=tuple(
                prefixed(name, column)
                for name, design in latents
                if key in design.variables
                for column in design.variables[key].columns
            ),
        )
        for key, variable in merged.items()
    }


def _shifted(term: WrittenTerm, by: int) -> WrittenTerm:
    """With its inputs that much further along."""
    return replace(
        term,
        smooths=tuple(replace(s, inputs=tuple(j + by for j in s.inputs)) for s in term.smooths),
        group=None if term.group is None else term.group + by,
        coefficients=tuple(
            replace(
                coefficient,
                numeric=tuple(j + by for j in coefficient.numeric),
                levels=tuple((j + by, code) for j, code in coefficient.levels),
            )
            for coefficient in term.coefficients
        ),
    )
