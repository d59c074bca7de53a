"""Formulas written as text: arithmetic, comparisons and a few functions. Nothing runs as Python."""

import ast
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from bandwise._utils.errors import InputError, make_name_error
from bandwise._utils.typing import Floats

MAX_FORMULA_LENGTH = 200  # It bounds the depth of the recursion.
_CONSTANTS = {"pi": np.pi, "e": np.e}
_FUNCTIONS = {
    name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "sin", "sqrt", "tanh")
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}


def read_formula(text: str) -> Callable[[Floats], Floats]:
    """Return the function of x that `text` defines."""
    tree = _parse_formula(text, "in x, such as sin(2*pi*x)")
    return lambda x: _evaluate_node(tree, ["x"], lambda _: x)


def evaluate_formula(text: str, names: Collection[str], get_values: Callable[[str], Floats]) -> Any:
    """Evaluate `text` in the variables `names`, which may be quoted in backticks."""
    tree = _parse_formula(text, "in the columns, such as weight / height^2")
    with np.errstate(all="ignore"):
        return _evaluate_node(tree, names, get_values)


def _parse_formula(text: str, example: str) -> ast.expr:
    if len(text) > MAX_FORMULA_LENGTH:
        raise InputError(f"a formula has at most {MAX_FORMULA_LENGTH} characters")
    # A quoted name becomes a string constant.
    source = re.sub(r"`([^`]*)`|\^", lambda m: "**" if m[1] is None else repr(m[1]), text.strip())
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError, ValueError:
        raise InputError(f"cannot read {text!r} as a formula {example}") from None


def _evaluate_node(
    node: ast.expr, names: Collection[str], get_values: Callable[[str], Floats]
) -> Any:
    evaluate = partial(_evaluate_node, names=names, get_values=get_values)
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(number)
        case ast.Constant(value=str() as name) if name in names:
            return get_values(name)
        case ast.Attribute() if ast.unparse(node) in names:  # As in Solar.R
            return get_values(ast.unparse(node))
        case ast.Name(id=name):
            if name not in (*names, *_CONSTANTS):
                raise make_name_error("variable", name, (*names, *_CONSTANTS))
            return get_values(name) if name in names else _CONSTANTS[name]
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]):
            if name not in _FUNCTIONS:
                raise make_name_error("function", name, _FUNCTIONS)
            return _FUNCTIONS[name](evaluate(argument))
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](evaluate(operand))
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            left, right = evaluate(a), evaluate(b)
            is_missing = np.isnan(left) | np.isnan(right)  # Or a comparison would give 0.
            return np.where(is_missing, np.nan, _OPERATORS[type(op)](left, right))
    raise InputError(f"a formula cannot contain {ast.unparse(node)!r}")
