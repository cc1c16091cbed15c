"""What an expression learns, it learns from whole columns, before any row is left out.

So it is in R, and so `scale(x)` or `I(x > median(x))` is one variable in every model of a table,
whatever each one's subset or missing values.
"""

import ast
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from polgp.data.columns import as_operand, storage_of
from polgp.data.frames import complete_rows
from polgp.errors import PolgpError
from polgp.formula.expressions import Expression, State, as_table


def state_from(whole: pd.DataFrame, expression: Expression, operands: dict[str, Any]) -> State:
    """`operands` are those of the rows in use. Each call learns from the rows of `whole` at which
    its own arguments are known and finite. What it cannot learn there, it learns when first used.
    """
    state: State = {}
    if len(whole) == len(operands[expression.variables[0]]):
        return state
    numeric = [name for name, values in operands.items() if values.dtype.kind == "f"]
    calls = list(_calls(ast.parse(expression.code, mode="eval")))
    if expression.code.startswith("interaction("):  # a cell of levels that no row has is no level
        calls.pop()
    for site, call in enumerate(calls, 1):
        with suppress(PolgpError):  # rows that are left out may hold anything
            if (learnt := _learnt(call, calls, expression, state, whole, numeric)) is not None:
                state[site] = learnt
    return state


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    """In the order in which `Expression.evaluate` numbers them."""
    for child in ast.iter_child_nodes(node):
        yield from _calls(child)
    if isinstance(node, ast.Call):
        yield node


def _part(
    node: ast.expr, calls: list[ast.Call], whole: Expression, state: State
) -> tuple[Expression, State]:
    """A node as a separate expression, with its share of the state."""
    names = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
    used = [index for index, alias in enumerate(whole.aliases) if alias in names]
    part = replace(
        whole,
        code=ast.unparse(node),
        variables=tuple(whole.variables[index] for index in used),
        aliases=tuple(whole.aliases[index] for index in used),
    )
    sites = enumerate((calls.index(call) + 1 for call in _calls(node)), 1)
    return part, {number: state[site] for number, site in sites if site in state}


def _learnt(
    call: ast.Call,
    calls: list[ast.Call],
    expression: Expression,
    state: State,
    whole: pd.DataFrame,
    numeric: Collection[str],
) -> Any:
    part, known = _part(call, calls, expression, state)
    if not part.variables:
        return None
    operands = _operands(whole[list(part.variables)], numeric)
    arguments = [*call.args, *(option.value for option in call.keywords)]
    arguments += [call.func.value] if isinstance(call.func, ast.Attribute) else []
    for node in arguments:
        argument, argument_state = _part(node, calls, expression, state)
        if argument.variables:
            table = as_table(argument.evaluate(operands, argument_state))
            if table.dtype.kind == "f" and table.shape[:1] == (len(operands[part.variables[0]]),):
                finite = np.isfinite(table).all(axis=1)
                operands = {name: values[finite] for name, values in operands.items()}
    part.evaluate(operands, known)
    return known.get(len(list(_calls(call))))


def _operands(frame: pd.DataFrame, numeric: Collection[str]) -> dict[str, Any]:
    frame = frame.copy(deep=False)
    for name in filter(numeric.__contains__, frame.columns):
        if storage_of(frame[name]) in ("label", "number"):
            values = frame[name].astype(object) if frame[name].dtype == "category" else frame[name]
            values = pd.to_numeric(values, errors="coerce").astype(float)
            frame[name] = values.where(np.isfinite(values))
    frame = frame[complete_rows(frame, list(frame.columns))]
    return {name: as_operand(frame[name]) for name in frame.columns}
