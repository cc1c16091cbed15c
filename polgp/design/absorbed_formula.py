"""What follows a formula's top-level bar: `y ~ x | state + year` and `| state^year`."""

from collections.abc import Callable

from polgp.design.atoms import FactorAtom
from polgp.errors import FormulaError

Crossing = tuple[FactorAtom, ...]  # one absorbed effect: the columns whose combinations it has

_FORM = (
    "Absorbed effects are columns, as in 'y ~ x | state + year' or '| state^year'. A random "
    "intercept needs brackets: (1 | g)."
)


def split_absorbed(
    pieces: list[str], read: Callable[[str], FactorAtom]
) -> tuple[list[str], tuple[Crossing, ...]]:
    """The right-hand side's pieces before the bar, and the effects after it."""
    if "|" not in pieces:
        return pieces, ()
    bar = pieces.index("|")
    before, after = pieces[:bar], pieces[bar + 1 :]
    if not before:
        raise FormulaError("Nothing lies between ~ and |. For no predictors, write 'y ~ 1 | g'.")
    if after == ["0"]:
        return before, ()
    if any(piece[0] == "[" for piece in after):
        raise FormulaError(
            "Slopes by group, as in state[year], cannot be absorbed. Write C(state):year or "
            "gp(year, by=state) before the bar."
        )
    names, operators = after[::2], ["+", *after[1::2]]
    is_name = all(n[0] in "`._" or n[0].isalpha() for n in names) and "." not in names
    if len(after) % 2 == 0 or set(operators) - {"+", "^"} or not is_name:
        raise FormulaError(f"Cannot read '{' '.join(pieces[bar:])}'. {_FORM}")
    crossings: list[dict[str, FactorAtom]] = []
    for operator, name in zip(operators, names, strict=True):
        if name.startswith(("gp(", "offset(")):
            raise FormulaError(f"{name} must come before the bar. {_FORM}")
        crossings += [{}] * (operator == "+")
        atom = read(name)
        crossings[-1][atom.label] = atom
    distinct = {frozenset(own): tuple(own.values()) for own in crossings}
    return before, tuple(distinct.values())
