"""From a formula and a DataFrame to arrays. The only folder that knows formulaic."""

from polgp.design.build import build_design
from polgp.design.design import Design, Encoded
from polgp.design.formula import formula_columns, with_derived_columns
from polgp.design.frames import as_frame, column, read_groups, read_weights
from polgp.design.response import Response
from polgp.design.terms import Input, Smooth, WrittenTerm
from polgp.design.variables import Variable

__all__ = [
    "Design",
    "Encoded",
    "Input",
    "Response",
    "Smooth",
    "Variable",
    "WrittenTerm",
    "as_frame",
    "build_design",
    "column",
    "formula_columns",
    "read_groups",
    "read_weights",
    "with_derived_columns",
]
