"""Rewrites a function's syntax. Its statements stay in its frame, so names, `super` and tracebacks still work."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import itertools
import linecache
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

RUNTIME = "_proa"  # the one name that rewritten code has from outside
RETURNED, RESULT = "_proa_returned", "_proa_result"

Definition = ast.FunctionDef | ast.Lambda
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_JUMPS = (ast.Return, ast.Break, ast.Continue)


def _own(node: ast.AST) -> Iterator[ast.AST]:
    """The nodes in the scope that `node` is in or makes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, (*_SCOPES, ast.comprehension)):
            yield from _own(child)


def _is_left_alone(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom | ast.Await | ast.Global) for each in _own(node))


def _jumps(node: ast.AST, in_loop: bool = False) -> bool:
    """Whether control may leave `node` other than at its end, or by an exception."""
    if isinstance(node, _JUMPS):
        return isinstance(node, ast.Return) or not in_loop
    if isinstance(node, ast.For | ast.While):
        return any(_jumps(each, True) for each in node.body) or any(_jumps(each, in_loop) for each in node.orelse)
    return not isinstance(node, (*_SCOPES, ast.expr)) and any(_jumps(c, in_loop) for c in ast.iter_child_nodes(node))


def _code(text: str, at: Any, **parts: Any) -> Any:
    """The statements of `text` at the place of `at`, in which each of `parts` replaces the name that it is given as."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            found = parts.get(getattr(node.value, "id", ""))
            return (
                (found or [ast.copy_location(ast.Pass(), node)])
                if isinstance(found, list)
                else self.generic_visit(node)
            )

    tree = ast.parse(text)
    for node in ast.walk(tree):
        if "lineno" in node._attributes:
            vars(node).update(lineno=at.lineno, end_lineno=at.lineno, col_offset=0, end_col_offset=0)
    return Filler().visit(tree).body


def _value(text: str, at: Any, **parts: Any) -> Any:
    return _code(text, at, **parts)[0].value


class _Expressions(ast.NodeTransformer):
    def __init__(self, first: str | None) -> None:
        self._first = first  # the argument that `super()` is about

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            return node if _is_left_alone(node) else _rewritten(node)
        if isinstance(node, (*_SCOPES, ast.pattern)):
            return node
        if isinstance(node, ast.AnnAssign):
            node.value = node.value and self.visit(node.value)
            return node
        is_lazy = isinstance(node, ast.BoolOp | ast.IfExp | ast.Compare)
        if is_lazy and any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):  # It would bind in a lambda.
            return self.generic_visit(node)
        return super().visit(node)

    def visit_Call(self, node: Any) -> Any:
        if getattr(node.func, "id", None) == "super" and not node.args and self._first:
            return _value(f"super(__class__, {self._first})", node)
        self.generic_visit(node)
        node.func = _value(f"{RUNTIME}.called(F)", node, F=node.func)
        return node

    def visit_Subscript(self, node: Any) -> Any:
        self.generic_visit(node)
        node.value = _value(f"{RUNTIME}.items(X)", node, X=node.value)
        return node

    def visit_BoolOp(self, node: Any) -> Any:
        name, values = "both" if isinstance(node.op, ast.And) else "either", list(map(self.visit, node.values))
        return functools.reduce(lambda b, a: _value(f"{RUNTIME}.{name}(A, lambda: B)", node, A=a, B=b), values[::-1])

    def visit_UnaryOp(self, node: Any) -> Any:
        self.generic_visit(node)
        return _value(f"{RUNTIME}.negated(X)", node, X=node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: Any) -> Any:
        self.generic_visit(node)
        return _value(f"{RUNTIME}.chosen(C, lambda: A, lambda: B)", node, C=node.test, A=node.body, B=node.orelse)

    def visit_Compare(self, node: Any) -> Any:
        sides = [node.left, *node.comparators]
        if len(node.ops) > 1 and not any(isinstance(each, ast.Call) for side in sides[1:-1] for each in ast.walk(side)):
            links = [ast.Compare(copy.deepcopy(a), [op], [b]) for a, op, b in zip(sides, node.ops, sides[1:])]
            return self.visit(
                ast.copy_location(ast.BoolOp(ast.And(), [ast.copy_location(n, node) for n in links]), node)
            )
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            flag = isinstance(node.ops[0], ast.Eq)
            return _value(f"{RUNTIME}.compared(A, B, {flag})", node, A=node.left, B=node.comparators[0])
        if isinstance(node.ops[0], ast.Is | ast.IsNot):
            node.left = _value(f"{RUNTIME}.sure(X)", node, X=node.left)
        return node


class _Statements:
    """`return`, `break` and `continue` set flags, and what follows them runs only if none is set."""

    def __init__(self, function: ast.FunctionDef) -> None:
        inner = [each for each in ast.walk(function) if isinstance(each, ast.Nonlocal)]
        own = {each.id for each in _own(function) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        own |= {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
        self._shared = own.intersection(name for each in inner for name in each.names)  # Any call may assign these.
        self._serial, self._loops = itertools.count(), list[int]()

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        written: list[ast.stmt] = []
        for place, node in enumerate(statements):
            jumps = _jumps(node)
            written += self._statement(node)
            if jumps and not isinstance(node, _JUMPS) and statements[place + 1 :]:
                written += self._unless_jumped(statements[place + 1 :])
            if jumps:
                break
        return written

    def _unless_jumped(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        flags = [f"_proa_{kind}{self._loops[-1]}" for kind in ("skips", "left")] if self._loops else [RETURNED]
        body = _code(f"{' = '.join(flags)} = False", statements[0]) + self.block(statements)
        return self._branch(statements[0], _value(f"{RUNTIME}.negated({flags[0]})", statements[0]), body, [])

    def _names(self, *blocks: list[ast.stmt]) -> str:
        """Those that the blocks assign, as a tuple."""
        names = set(self._shared)
        for node in _own(ast.Module(list(itertools.chain(*blocks)), [])):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                names.add(node.id)
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                names.add(node.name)
        return f"({''.join(f'{name}, ' for name in sorted(names) if not name.startswith('_proa_own'))})"

    def _branch(self, at: ast.stmt, test: ast.expr, body: list[ast.stmt], other: list[ast.stmt]) -> Any:
        own, names = f"_proa_own{next(self._serial)}", self._names(body, other)
        text = f"""
{own} = {RUNTIME}.Branch(TEST, {names!r})
if {own}.takes_first: BODY
if {own}.is_traced: {names} = {own}.switched()
if {own}.takes_second: OTHER
if {own}.is_traced: {names} = {own}.merged()"""
        return _code(text, at, TEST=test, BODY=body, OTHER=other)

    def _loop(self, node: ast.For | ast.While) -> Any:
        self._loops.append(number := next(self._serial))
        own, steps, left, skips = (f"_proa_{kind}{number}" for kind in ("own", "own_steps", "left", "skips"))
        body = _code(f"{left} = {skips} = False", node) + self.block(node.body)
        self._loops.pop()
        if isinstance(node, ast.For):
            start = _code(f"{steps} = {RUNTIME}.Steps(X)", node, X=node.iter)
            test = _value(f"{steps}.goes_on({left})", node)
            body = [ast.copy_location(ast.Assign([node.target], _value(f"{steps}.item", node)), node), *body]
            body = self._branch(node, _value(f"{steps}.advanced({left})", node), body, [])
        else:
            start, test = [], _value(f"{RUNTIME}.both({RUNTIME}.negated({left}), lambda: T)", node, T=node.test)
            if any(isinstance(each, ast.NamedExpr) for each in ast.walk(node.test)):
                test = _value(f"not {left} and T", node, T=node.test)
        names = self._names(body)
        text = f"""
{left} = {skips} = False
{own} = {RUNTIME}.Loop({names!r})
while {own}.goes_on(TEST):
    if {own}.is_traced: {names} = {own}.values
    BODY
if {own}.is_traced: {names} = {own}.values"""
        written = start + _code(text, node, TEST=test, BODY=body)
        if node.orelse:
            written += self._branch(node, _value(f"{RUNTIME}.negated({left})", node), self.block(node.orelse), [])
        return written

    def _statement(self, node: Any) -> Any:
        match node:
            case ast.Return():
                flags = [RETURNED, *(f"_proa_{kind}{n}" for n in self._loops for kind in ("left", "skips"))]
                return _code(f"{RESULT} = X; {' = '.join(flags)} = True", node, X=node.value or _value("None", node))
            case ast.Break():
                return _code(f"_proa_left{self._loops[-1]} = _proa_skips{self._loops[-1]} = True", node)
            case ast.Continue():
                return _code(f"_proa_skips{self._loops[-1]} = True", node)
            case ast.Assert():
                test, node.test = node.test, _value("_proa_own", node)
                return _code(f"if {RUNTIME}.is_python(_proa_own := T, True): S", node, T=test, S=[node])
            case ast.If(body=[ast.Raise()], orelse=[]):
                return _code(
                    f"if {RUNTIME}.is_python(_proa_own := T, False) and _proa_own: S", node, T=node.test, S=node.body
                )
            case ast.If():
                return self._branch(node, node.test, self.block(node.body), self.block(node.orelse))
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Try() | ast.TryStar() | ast.With() | ast.Match():
                is_cut_short = any(map(_jumps, getattr(node, "body", ())))
                for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                    for name in ("body", "orelse", "finalbody"):
                        if inner := getattr(part, name, None):
                            setattr(
                                part,
                                name,
                                (self._unless_jumped if name == "orelse" and is_cut_short else self.block)(inner),
                            )
        return [node]


def _rewritten(node: Any) -> Any:
    expressions = _Expressions(next((each.arg for each in (*node.args.posonlyargs, *node.args.args)), None))
    if isinstance(node, ast.Lambda):
        node.body = expressions.visit(node.body)
        return node
    statements, last = _Statements(node), node.body[-1]
    body = statements.block([*map(expressions.visit, node.body), ast.copy_location(ast.Return(None), last)])
    start = _code(f"{RETURNED}, {RESULT} = False, {RUNTIME}.UNSET", node.body[0])
    node.body = [*start, *body, *_code(f"return {RUNTIME}.sure({RESULT})", last)]
    return node


@functools.lru_cache(32)
def _parsed(text: str) -> ast.Module:
    return ast.parse(text)


def _definitions(node: ast.AST, owner: str) -> Iterator[tuple[Any, str]]:
    """Each with the name of the class around it, by which private names are mangled."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child, owner
        yield from _definitions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def _is_source_of(node: Any, code: CodeType) -> bool:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    if (first, getattr(node, "name", "<lambda>")) != (code.co_firstlineno, code.co_name):
        return False
    places = [(line, start) for line, _, start, end in code.co_positions() if line and start is not None and end]
    return not isinstance(node, ast.Lambda) or all(
        (node.body.lineno, node.body.col_offset) <= place < (node.end_lineno, node.end_col_offset) for place in places
    )


def rewritten(code: CodeType, names: dict[str, Any]) -> CodeType | None:
    """None if its source is not there, or it is a generator. `names` are its globals."""
    try:
        module = _parsed("".join(linecache.getlines(code.co_filename, names)))
    except SyntaxError:
        return None
    found = [(node, owner) for node, owner in _definitions(module, "_") if _is_source_of(node, code)]
    if not found or _is_left_alone(found[-1][0]):  # Of lambdas inside each other, the last is the innermost.
        return None
    node, owner = _rewritten(copy.deepcopy(found[-1][0])), found[-1][1]
    node.decorator_list, node.args.defaults, node.args.kw_defaults = [], [], [None] * len(node.args.kw_defaults)
    inner = node if isinstance(node, ast.FunctionDef) else ast.copy_location(ast.Expr(node), node)
    # The class stands there only to mangle private names. Its own name must go on meaning the real one.
    outside = "pass" if owner in code.co_freevars else f"global {owner}"
    text = f"def outer({', '.join([RUNTIME, *code.co_freevars])}):\n {outside}\n class {owner}: X"
    tree = ast.fix_missing_locations(ast.Module(_code(text, node, X=[inner]), []))
    made = compile(tree, code.co_filename, "exec", __future__.annotations.compiler_flag, dont_inherit=True)
    for _ in range(3):
        made = [each for each in made.co_consts if isinstance(each, CodeType)][-1]
    return made
