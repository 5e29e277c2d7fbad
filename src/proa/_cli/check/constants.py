"""Finds constant arguments that a function refuses, by following its checks in its source. It calls nothing of it."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from types import FunctionType
from typing import Any

from proa._engine.ir.dtypes import as_dtype

UNKNOWN: Any = object()

_PURE = {abs, all, any, bool, float, int, isinstance, len, list, map, max, min, repr, set, sorted, str, tuple, type}
_PURE_METHODS = {"lower", "upper", "startswith", "endswith", "join", "split", "get", "items", "keys", "values"}
_LATER = ast.IfExp | ast.BoolOp | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_DEPTH = 4


class _Refused(Exception):
    pass


def refusal(function: Any, args: Sequence[Any], keywords: Mapping[str, Any], *, are_all: bool) -> str | None:
    """What the call is sure to raise. Unless these `are_all` of the arguments, the defaults are not counted on."""
    try:
        _follow(function, list(args), dict(keywords), are_all, _DEPTH)
    except _Refused as error:
        return str(error)
    return None


@functools.cache
def _body(function: FunctionType) -> list[ast.stmt]:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function.__code__))).body[0]
    except (OSError, SyntaxError):  # a lambda in the midst of a line
        return []
    return tree.body if isinstance(tree, ast.FunctionDef) and not inspect.isgeneratorfunction(function) else []


def _follow(function: Any, args: list[Any], keywords: dict[str, Any], are_all: bool, depth: int) -> None:
    if isinstance(function, type):
        function, args = function.__init__, [UNKNOWN, *args]  # type: ignore[misc]
    if not depth or not isinstance(function := inspect.unwrap(function), FunctionType):
        return
    if not function.__globals__["__name__"].startswith("proa."):
        return
    try:
        given = inspect.signature(function).bind(*args, **keywords)
    except TypeError:  # Its wrapper takes other spellings.
        return
    if are_all:
        given.apply_defaults()
    known = {name: item for name, item in given.arguments.items() if not _has_unknown(item)}
    _Frame(function, known, depth).run(_body(function))


def _has_unknown(item: Any) -> bool:
    parts = item.values() if isinstance(item, dict) else item if isinstance(item, tuple | list) else ()
    return item is UNKNOWN or any(map(_has_unknown, parts))


def _sure_calls(node: ast.AST) -> Iterator[ast.Call]:
    if not isinstance(node, _LATER):
        for child in ast.iter_child_nodes(node):
            yield from _sure_calls(child)
        if isinstance(node, ast.Call):
            yield node


class _Frame:
    def __init__(self, function: FunctionType, known: dict[str, Any], depth: int) -> None:
        self.function, self.known, self.depth = function, known, depth
        self.locals = {*function.__code__.co_varnames, *function.__code__.co_cellvars, *function.__code__.co_freevars}
        self.outer = vars(builtins) | function.__globals__

    def run(self, statements: Sequence[ast.stmt]) -> bool:
        """Whether what follows them is sure to run too, unless they raise."""
        for statement in statements:
            if isinstance(statement, ast.Raise):
                raise _Refused(self._message(statement.exc))
            if isinstance(statement, ast.If) and (holds := self._truth(statement.test)) is not UNKNOWN:
                if not self.run(statement.body if holds else statement.orelse):
                    return False
                continue
            is_simple = isinstance(statement, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return)
            for call in _sure_calls(statement) if is_simple else ():
                self._call(call)
            value = self._value(statement.value) if isinstance(statement, ast.Assign) else UNKNOWN
            for node in ast.walk(statement):
                if isinstance(node, ast.Return):
                    return False
                if isinstance(node, ast.Name) and (
                    not isinstance(node.ctx, ast.Load) or isinstance(self.known.get(node.id), list | dict | set)
                ):  # The latter may have been changed.
                    self.known.pop(node.id, None)
            if value is not UNKNOWN and isinstance(target := statement.targets[0], ast.Name):  # type: ignore[attr-defined]
                self.known[target.id] = value
        return True

    def _global(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute) and inspect.ismodule(owner := self._global(node.value)):
            return getattr(owner, node.attr, UNKNOWN)
        return (
            self.outer.get(node.id, UNKNOWN) if isinstance(node, ast.Name) and node.id not in self.locals else UNKNOWN
        )

    def _call(self, call: ast.Call) -> None:
        if any(isinstance(item, ast.Starred) for item in call.args) or not all(item.arg for item in call.keywords):
            return
        callee, args = self._global(call.func), list(map(self._value, call.args))
        keywords = {str(item.arg): self._value(item.value) for item in call.keywords}
        if ast.unparse(call.func) == "super().__init__":
            if isinstance(owner := self.outer.get(self.function.__qualname__.partition(".")[0]), type):
                callee = owner.__mro__[1]
        elif callee is as_dtype and not _has_unknown(args):
            try:
                as_dtype(*args)
            except TypeError as error:
                raise _Refused(error) from None
        if callable(callee) and any(item is not UNKNOWN for item in [*args, *keywords.values()]):
            _follow(callee, args, keywords, True, self.depth - 1)

    def _is_settled(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            if isinstance(node.func, ast.Attribute):
                return node.func.attr in _PURE_METHODS
            return any(self._global(node.func) is each for each in _PURE)
        if isinstance(node, ast.Name) and node.id not in self.known:
            found = self._global(node)
            is_constant = node.id.isupper() or isinstance(found, type) or node.id in vars(builtins)
            return found is not UNKNOWN and is_constant
        return not isinstance(node, ast.NamedExpr | ast.Lambda)

    def _value(self, node: ast.expr) -> Any:
        if not all(map(self._is_settled, ast.walk(node))):
            return UNKNOWN
        try:
            return eval(compile(ast.Expression(node), "<check>", "eval"), self.outer | self.known)
        except Exception:
            return UNKNOWN

    def _truth(self, node: ast.expr) -> Any:
        if isinstance(node, ast.BoolOp):
            found, decisive = list(map(self._truth, node.values)), isinstance(node.op, ast.Or)
            return decisive if decisive in found else UNKNOWN if UNKNOWN in found else not decisive
        return value if (value := self._value(node)) is UNKNOWN else bool(value)

    def _message(self, raised: ast.expr | None) -> str:
        text = raised.args[0] if isinstance(raised, ast.Call) and raised.args else ast.Constant("it raises an error")
        parts = [ast.JoinedStr([part]) for part in text.values] if isinstance(text, ast.JoinedStr) else [text]
        values = [self._value(ast.fix_missing_locations(part)) for part in parts]
        return "".join("..." if value is UNKNOWN else str(value) for value in values)
