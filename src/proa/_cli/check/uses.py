"""Follows a file's imports and scopes, to list the dotted names that it takes from the frameworks."""

from __future__ import annotations

import ast
import builtins
import contextlib
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from proa._cli.check.sources import Place
from proa.compat.hook.aliases import real_name_of

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Scope = ChainMap[str, str | None]  # None for a name that is not the framework's
_ALWAYS_DEFINED = {*dir(builtins), "display", "get_ipython", "unicode", "xrange", "basestring", "long", "raw_input"}
_FALLBACKS = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}


class Use(NamedTuple):
    place: Place
    name: str
    keywords: tuple[str, ...] = ()
    is_import: bool = False  # so it must be a module
    is_guarded: bool = False


class Reader(ast.NodeVisitor):
    """Collects `uses`, and the names that the file itself adds to a framework as `patched`."""

    def __init__(self, exports: Callable[[str], list[str]]) -> None:
        self.uses: list[Use] = []
        self.patched: set[str] = set()
        self._exports, self._place, self._scope = exports, Place(""), _Scope()
        self._outer: _Scope | None = None  # what methods see, while the body of their class is read
        self._waiting: list[tuple[Place, _Function, _Scope]] = []
        self._stars: list[str | None] = []
        self._imported: set[str] = set()
        self._is_conditional = self._is_guarded = False

    def read(self, parts: list[tuple[Place, ast.Module]]) -> None:
        self._bound = {name for _, tree in parts for node in ast.walk(tree) for name in _bound_by(node)}
        for self._place, tree in parts:
            self.visit(tree)
        while self._waiting:  # A function runs later, so it sees what is imported below it too.
            self._place, function, outer = self._waiting.pop(0)
            self._scope = outer.new_child({name: None for node in ast.walk(function.args) for name in _bound_by(node)})
            for node in function.body if isinstance(function.body, list) else [function.body]:
                self.visit(node)

    def _add(self, node: ast.stmt | ast.expr | ast.alias, name: str, **details: object) -> None:
        use = Use(self._place._replace(line=node.lineno), name, is_guarded=self._is_guarded)
        self.uses.append(use._replace(**details))  # type: ignore[arg-type]

    def _bind(self, name: str, target: str | None, is_import: bool = False) -> None:
        # `except ImportError: fluid = None` and the like leave the import in force.
        if target is not None or not (self._is_conditional and name in self._imported and name in self._scope.maps[0]):
            self._scope[name] = target
        if is_import and target is not None:
            self._imported.add(name)

    def _dotted(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Attribute):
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

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            root = alias.name.partition(".")[0]
            target = (alias.name if alias.asname else root) if real_name_of(root) else None
            if target:
                self._add(alias, alias.name, is_import=True)
            self._bind(alias.asname or root, target, is_import=True)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = node.module if node.module and not node.level and real_name_of(node.module) else None
        if module:
            self._add(node, module, is_import=True)
        for alias in node.names:
            if alias.name == "*":
                self._stars.append(module)
                self._scope.update({name: f"{module}.{name}" for name in (self._exports(module) if module else ())})
                continue
            if module:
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
            return self._add(node, name)
        if name:
            self.patched.add(name)
        self.visit(node.value)

    def visit_Call(self, node: ast.Call) -> None:
        if name := self._dotted(node.func):
            self._add(node.func, name, keywords=tuple(keyword.arg for keyword in node.keywords if keyword.arg))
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
            else:
                self.visit(target)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        with self._branch(any(getattr(part, "id", None) == "hasattr" for part in ast.walk(node.test))):
            self.generic_visit(node)

    def visit_Try(self, node: ast.Try) -> None:
        kinds = [handler.type or ast.Name("BaseException") for handler in node.handlers]
        with self._branch(any(getattr(part, "id", None) in _FALLBACKS for kind in kinds for part in ast.walk(kind))):
            self.generic_visit(node)

    def visit_FunctionDef(self, node: _Function) -> None:
        for part in (*getattr(node, "decorator_list", ()), node.args, getattr(node, "returns", None)):
            if part is not None:
                self.visit(part)
        if not isinstance(node, ast.Lambda):
            self._bind(node.name, None)
        self._waiting.append((self._place, node, self._scope if self._outer is None else self._outer))

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        scope, outer = self._scope, self._outer
        self._scope, self._outer = scope.new_child(), scope if outer is None else outer
        self.generic_visit(node)
        self._scope, self._outer = scope, outer
        self._bind(node.name, None)

    def visit_ListComp(self, node: ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp) -> None:
        scope, self._scope = self._scope, self._scope.new_child()
        for loop in node.generators:
            for part in (loop.iter, loop.target, *loop.ifs):
                self.visit(part)
        for part in (node.key, node.value) if isinstance(node, ast.DictComp) else (node.elt,):
            self.visit(part)
        self._scope = scope

    visit_IfExp = visit_If
    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef
    visit_SetComp = visit_GeneratorExp = visit_DictComp = visit_ListComp


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [] if isinstance(node.ctx, ast.Load) else [node.id]
    if isinstance(node, ast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, ast.arg):
        return [node.arg]
    name = getattr(node, "name", None)  # of a function, a class, a handler or a pattern
    return [name] if isinstance(name, str) else []
