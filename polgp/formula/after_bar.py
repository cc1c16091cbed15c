"""What follows a formula's bar: `y ~ x | state + year`, `| state^year`, `| state[year]`."""

from collections.abc import Callable

from polgp.errors import FormulaError
from polgp.formula.atoms import FactorAtom
from polgp.formula.skeleton import pieces_of

Crossing = tuple[FactorAtom, ...]  # one absorbed effect: the columns whose combinations it has
Slope = tuple[str, str]  # the text of a group, and of what has a slope in each of its levels

_FORM = (
    "Absorbed effects are columns, as in 'y ~ x | state + year' or '| state^year'. A random "
    "intercept needs brackets: (1 | g)."
)


def split_absorbed(
    pieces: list[str], read: Callable[[str], FactorAtom]
) -> tuple[list[str], tuple[Crossing, ...], list[Slope]]:
    """The right-hand side's pieces before the bar, and the effects and slopes after it."""
    if "|" not in pieces:
        return pieces, (), []
    bar = pieces.index("|")
    before, after = pieces[:bar], pieces[bar + 1 :]
    if not before:
        raise FormulaError("Nothing lies between ~ and |. For no predictors, write 'y ~ 1 | g'.")
    if after == ["0"]:
        return before, (), []
    slopes: list[Slope] = []
    for position in reversed([j for j, piece in enumerate(after) if piece[0] == "["]):
        inner = list(pieces_of(after.pop(position)[1:-1]))
        alone = position == 1 or (position > 1 and after[position - 2] == "+")
        named = len(inner) % 2 and set(inner[1::2]) <= {","} and "[" not in "".join(inner)
        if not (alone and named and after[position : position + 1] in ([], ["+"])):
            raise FormulaError(
                f"Cannot read '{' '.join(pieces[bar:])}'. Slopes by group follow one column, as in "
                "'| state[year] + year' or '| state[year, I(year**2)]'."
            )
        slopes[:0] = [(after[position - 1], name) for name in inner[::2]]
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
    distinct = {frozenset(crossing): tuple(crossing.values()) for crossing in crossings}
    return before, tuple(distinct.values()), slopes
