"""Follows a file's imports and scopes, to list the dotted names that it takes from the frameworks.

In a name, "()" stands for the object that a call gives, as in `paddle.Tensor().numpy`.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import itertools
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

from proa._cli.check.constants import UNKNOWN
from proa._cli.check.sources import Place
from proa.compat.hook.aliases import real_name_of

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Scope = ChainMap[str, str | None]  # None for a name that is not the framework's
_ALWAYS_DEFINED = {*dir(builtins), "display", "get_ipython", "unicode", "xrange", "basestring", "long", "raw_input"}
_FALLBACKS = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}


class Call(NamedTuple):
    args: tuple[Any, ...]  # constants, or UNKNOWN
    keywords: dict[str, Any]
    is_whole: bool  # nothing is passed by * or **


class Use(NamedTuple):
    place: Place
    name: str
    call: Call | None = None
    is_import: bool = False  # so it must be a module
    is_guarded: bool = False
    is_at_import: bool = False  # It is sure to run when its file is imported.
    fallbacks: tuple[str, ...] = ()  # what a handler imports in its place


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]
    stage: Literal["import", "call", "never"]  # The last is for type checkers.
    is_needed: bool


class Reader(ast.NodeVisitor):
    """Collects `uses` and other `imports`, the names that the file adds to a framework, and those that it `defines`."""

    def __init__(self, exports: Callable[[str], list[str] | None], instance: Callable[[str], str | None]) -> None:
        self.uses: list[Use] = []
        self.imports: list[Import] = []
        self.patched: set[str] = set()
        self.defines: set[str] = set()  # as attributes of anything
        self._exports, self._instance, self._place, self._scope = exports, instance, Place(""), _Scope()
        self._outer: _Scope | None = None  # what methods see, while the body of their class is read
        self._base: str | None = None  # of that class
        self._waiting: list[tuple[Place, _Function, _Scope, str | None]] = []
        self._stars: list[str | None] = []
        self._imported: set[str] = set()
        self._members: dict[str, str | None] = {}  # the attributes of `self` that are set in one place
        self._self: str | None = None  # what the method that is being read inherits from
        self._stage: Literal["import", "call", "never"] = "import"
        self._is_conditional = self._is_guarded = self._has_lazy_annotations = False

    def read(self, parts: list[tuple[Place, ast.Module]]) -> None:
        nodes = [node for _, tree in parts for node in ast.walk(tree)]
        self._bound = {name for node in nodes for name in _bound_by(node)}
        self._stores = Counter(n.attr for n in nodes if type(n) is ast.Attribute and type(n.ctx) is ast.Store)
        self.defines = {*self._stores, *(name for node in nodes for name in _defined_by(node))}
        for self._place, tree in parts:
            self.visit(tree)
        self._stage = "call"
        while self._waiting:  # A function runs later, so it sees what is imported below it too.
            self._place, function, outer, base = self._waiting.pop(0)
            self._scope = outer.new_child({name: None for node in ast.walk(function.args) for name in _bound_by(node)})
            for parameter in function.args.args:
                kind = parameter.annotation and self._dotted(parameter.annotation)
                self._scope[parameter.arg] = self._instance(kind) if kind else None
            self._self = base and self._instance(base)
            for node in function.body if isinstance(function.body, list) else [function.body]:
                self.visit(node)

    def _add(self, node: ast.stmt | ast.expr | ast.alias, name: str, **details: Any) -> None:
        if self._stage != "never":
            is_at_import = self._stage == "import" and not self._is_conditional
            place = self._place._replace(line=node.lineno)
            self.uses.append(Use(place, name, is_guarded=self._is_guarded, is_at_import=is_at_import, **details))

    def _add_import(self, module: str, level: int = 0, names: tuple[str, ...] = ()) -> None:
        self.imports.append(
            Import(module, level, names, self._stage, self._stage == "import" and not self._is_conditional)
        )

    def _bind(self, name: str, target: str | None, is_import: bool = False) -> None:
        self._scope[name] = target
        if is_import and target is not None:
            self._imported.add(name)

    def _dotted(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Call):
            return (callee := self._dotted(node.func)) and self._instance(callee)
        if isinstance(node, ast.Attribute):
            if _is_self(node.value):  # Any public attribute could be a subclass's.
                is_inherited = self._self and node.attr.startswith("_") and node.attr not in self.defines
                return f"{self._self}.{node.attr}" if is_inherited else self._members.get(node.attr)
            owner = self._dotted(node.value)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return None
        if node.id in self._scope or node.id in self._bound or node.id in _ALWAYS_DEFINED or node.id[:2] == "__":
            return self._scope.get(node.id)
        # Nothing defines it, so it was to come from a star import.
        return f"{self._stars[-1]}.{node.id}" if self._stars and all(self._stars) else None

    @contextlib.contextmanager
    def _branch(self, is_guarded: bool) -> Iterator[None]:
        outer = self._is_conditional, self._is_guarded
        self._is_conditional, self._is_guarded = True, is_guarded or self._is_guarded
        yield
        self._is_conditional, self._is_guarded = outer

    def _block(self, statements: Any) -> None:
        """What may not run. An object that it assigns is not known after it."""
        before = dict(self._scope.maps[0])
        for node in statements if isinstance(statements, list) else [statements]:
            self.visit(node)
        for name, target in self._scope.maps[0].items():
            if target and "()" in target and before.get(name) != target:
                self._scope[name] = None
            elif target is None and self._is_conditional and name in self._imported:
                # `except ImportError: fluid = None` and the like leave the import in force.
                self._scope[name] = before.get(name)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            root = alias.name.partition(".")[0]
            target = (alias.name if alias.asname else root) if real_name_of(root) else None
            if target:
                self._add(alias, alias.name, is_import=True)
            else:
                self._add_import(alias.name)
            self._bind(alias.asname or root, target, is_import=True)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = node.module if node.module and not node.level and real_name_of(node.module) else None
        if module:
            self._add(node, module, is_import=True)
        else:
            self._add_import(node.module or "", node.level, names := tuple(alias.name for alias in node.names))
            self._has_lazy_annotations |= node.module == "__future__" and "annotations" in names
        for alias in node.names:
            if alias.name == "*":
                self._stars.append(module)
                self._scope.update({name: f"{module}.{name}" for name in (module and self._exports(module)) or ()})
                continue
            if module and self._exports(module) is not None:
                self._add(alias, f"{module}.{alias.name}")
            self._bind(alias.asname or alias.name, module and f"{module}.{alias.name}", is_import=True)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self._bind(node.id, None)
        elif name := self._dotted(node):
            self._add(node, name)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        name = self._dotted(node)
        if name and isinstance(node.ctx, ast.Load):
            self._add(node, name)
            return self._visit_calls_in(node)
        if name:
            self.patched.add(name)
        self.visit(node.value)

    def _visit_calls_in(self, node: ast.expr) -> None:
        while isinstance(node, ast.Attribute):
            node = node.value
        if isinstance(node, ast.Call):
            self.visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if name := self._dotted(node.func):
            args = list(itertools.takewhile(lambda item: not isinstance(item, ast.Starred), node.args))
            keywords = {item.arg: _constant(item.value) for item in node.keywords if item.arg}
            is_whole = len(args) + len(keywords) == len(node.args) + len(node.keywords)
            self._add(node.func, name, call=Call(tuple(map(_constant, args)), keywords, is_whole))
            self._visit_calls_in(node.func)
        else:
            self.visit(node.func)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        name = self._dotted(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._bind(target.id, name)
            elif isinstance(target, ast.Attribute) and _is_self(target.value) and self._stores[target.attr] == 1:
                self._members[target.attr] = name
            else:
                self.visit(target)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        self.visit(node.test)
        names = {getattr(part, "id", None) or getattr(part, "attr", None) for part in ast.walk(node.test)}
        stage = self._stage
        with self._branch("hasattr" in names):
            is_unread = "TYPE_CHECKING" in names and not isinstance(node.test, ast.UnaryOp)
            self._stage = "never" if is_unread else "call" if "__name__" in names else stage
            self._block(node.body)
            self._stage = stage
            self._block(node.orelse)

    def visit_BoolOp(self, node: ast.BoolOp) -> None:
        self.visit(node.values[0])
        with self._branch(any(getattr(part, "id", None) == "hasattr" for part in ast.walk(node))):
            self._block(node.values[1:])

    def visit_For(self, node: ast.For | ast.While) -> None:
        self._block(list(ast.iter_child_nodes(node)))

    def visit_Try(self, node: ast.Try) -> None:
        first = len(self.uses)
        kinds = [handler.type or ast.Name("BaseException") for handler in node.handlers]
        with self._branch(any(getattr(part, "id", None) in _FALLBACKS for kind in kinds for part in ast.walk(kind))):
            self._block(list(ast.iter_child_nodes(node)))
        if len(node.body) == 1 and len(wanted := _taken(node.body[0])) == 1 and len(node.handlers) == 1:
            ((own, name),) = wanted.items()
            others = [found[own] for part in ast.walk(node.handlers[0]) if own in (found := _taken(part))]
            if {getattr(part, "id", "") for part in ast.walk(kinds[0])} & {"ImportError", "Exception", "BaseException"}:
                self.uses[first:] = [
                    use._replace(fallbacks=tuple(others))
                    if f"{name}.".startswith(f"{use.name}.") and use.place.line == node.body[0].lineno
                    else use
                    for use in self.uses[first:]
                ]

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        self._block(list(ast.iter_child_nodes(node)))

    def _visit_annotation(self, node: ast.expr | None) -> None:
        if node is not None and not self._has_lazy_annotations:
            self.visit(node)

    def visit_arg(self, node: ast.arg) -> None:
        self._visit_annotation(node.annotation)

    def visit_FunctionDef(self, node: _Function) -> None:
        for part in (*getattr(node, "decorator_list", ()), node.args):
            self.visit(part)
        self._visit_annotation(getattr(node, "returns", None))
        if not isinstance(node, ast.Lambda):
            self._bind(node.name, None)
        self._waiting.append((self._place, node, self._scope if self._outer is None else self._outer, self._base))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        scope, outer, base = self._scope, self._outer, self._base
        self._scope, self._outer = scope.new_child(), scope if outer is None else outer
        self._base = self._dotted(node.bases[0]) if len(node.bases) == 1 else None
        self.generic_visit(node)
        self._scope, self._outer, self._base = scope, outer, base
        self._bind(node.name, None)

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        scope, self._scope = self._scope, self._scope.new_child()
        for loop in node.generators:
            for part in (loop.iter, loop.target, *loop.ifs):
                self.visit(part)
        for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.visit(part)
        self._scope = scope

    visit_IfExp, visit_While = visit_If, visit_For
    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef
    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp


def _taken(node: ast.AST) -> dict[str, str]:
    """What a statement imports from a framework, by the names that it gives."""
    if not isinstance(node, ast.ImportFrom) or node.level or not node.module or not real_name_of(node.module):
        return {}
    return {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.arg):
        return [node.arg]
    name = getattr(node, "name", None)  # of a function, a class, a handler or a pattern
    return [name] if isinstance(name, str) else []


def _defined_by(node: ast.AST) -> list[str]:
    """Names that may become attributes: members of a class, and text that is given to `setattr` or its like."""
    if isinstance(node, ast.ClassDef):
        targets = [getattr(part, "targets", [getattr(part, "target", part)]) for part in node.body]
        return [name for own in targets for target in own for name in _bound_by(target)]
    if isinstance(node, ast.Call) and getattr(node.func, "id", None) not in ("hasattr", "getattr"):
        return [item.value for item in node.args[:2] if isinstance(item, ast.Constant) and isinstance(item.value, str)]
    return []


def _is_self(node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and node.id == "self"


def _constant(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        return UNKNOWN
