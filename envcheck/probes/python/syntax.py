"""Parse a package's Python source without running it, and read the versions that it asserts of others."""

from __future__ import annotations

import ast
import warnings
from typing import Iterator

from ...model.version import numbers

OPERATORS = {ast.GtE: ">=", ast.Gt: ">", ast.LtE: "<=", ast.Lt: "<", ast.Eq: "==", ast.NotEq: "!="}
_MIRRORED = str.maketrans("<>", "><")


def parse(source: str | bytes) -> ast.Module | None:
    """None for what is no Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about escapes in someone else's strings
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def ranges(source: str) -> dict[str, str] | None:
    """For each module whose version is asserted, the specifier. None for a file that is no Python.

    Users edit these lines and forks differ, so the names of the constants mean nothing here: only the assertions do.
    """
    tree = parse(source)
    if tree is None:
        return None
    values: dict[str, str] = {}
    clauses: dict[str, list[str]] = {}
    for statement in tree.body:
        if isinstance(statement, ast.Assert):
            for module, clause in _clauses(statement.test, values):
                clauses.setdefault(module, []).append(clause)
            continue
        # What a branch assigns counts too: it may be a user's way round the limit.
        branches = ast.walk(statement) if isinstance(statement, (ast.If, ast.Try)) else (statement,)
        for node in branches:
            if isinstance(node, ast.Assign):
                value = _value(node.value, values)
                values.update((target.id, value) for target in node.targets if isinstance(target, ast.Name))
    return {module: ",".join(found) for module, found in clauses.items()}


def _clauses(test: ast.expr, values: dict[str, str]) -> Iterator[tuple[str, str]]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
        for part in test.values:
            yield from _clauses(part, values)
    elif isinstance(test, ast.Compare):
        sides = [_value(side, values) for side in (test.left, *test.comparators)]
        for left, node, right in zip(sides, test.ops, sides[1:]):
            operator = OPERATORS.get(type(node))
            if operator and left.isidentifier() and numbers(right):
                yield left, operator + right
            elif operator and right.isidentifier() and numbers(left):
                yield right, operator.translate(_MIRRORED) + left


def _value(node: ast.expr, values: dict[str, str]) -> str:
    """A version, the name of the module whose __version__ it is, or nothing."""
    if isinstance(node, ast.Call) and len(node.args) == 1:  # digit_version, or whatever a fork calls it
        return _value(node.args[0], values)
    if isinstance(node, ast.Name):
        return values.get(node.id, "")
    if isinstance(node, ast.Attribute):
        return node.value.id if node.attr == "__version__" and isinstance(node.value, ast.Name) else ""
    literal = vars(node).get("value", vars(node).get("s"))  # Python 3.7 has ast.Str
    return literal if isinstance(literal, str) and literal[:1].isdigit() and literal.replace(".", "").isalnum() else ""
