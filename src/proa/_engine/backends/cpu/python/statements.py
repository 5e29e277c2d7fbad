"""A Python function's statements, as a function that CPython can call like one written in C."""

from __future__ import annotations

import ast
import copy
import functools
import inspect
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from proa._engine.backends.cpu.codegen.values import I32, PTR, Val
from proa._engine.backends.cpu.python import objects
from proa._engine.backends.cpu.python.expressions import ARITHMETIC, Evaluated, Expressions, are_plain
from proa._engine.backends.cpu.python.objects import Objects


class _Loop(NamedTuple):
    onward: str
    end: str
    live: int


class _Finally(NamedTuple):
    emit: Callable[[], None]
    handler: tuple[str, int]  # the one outside it


def translated(function: FunctionType, tree: ast.FunctionDef, module: ast.Module, *, is_method: bool) -> Objects:
    """The code of `(self, arguments, their count, names of keywords)`."""
    lasting = {node.name for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    imports = [name for node in module.body if isinstance(node, ast.Import | ast.ImportFrom) for name in node.names]
    lasting |= {name.asname or name.name for name in imports}
    return _Statements(function, tree, lasting).whole(tree, is_method)


class _Statements(Expressions):
    def whole(self, tree: ast.FunctionDef, is_method: bool) -> Objects:
        if self.function.__closure__ or self.function.__code__.co_flags & inspect.CO_GENERATOR:
            self.refuse(tree, "a closure or a generator")
        code, failure, self.exit = self.code, self.handler[0], self.code.label()
        self.blocks: list[_Loop | _Finally] = []
        self.errors: list[Val] = []  # being handled
        self.returned = code.variable(code.null)
        self._declare(tree, is_method)
        self.block([*tree.body, ast.Return(None)])
        code.jump(failure)
        code.open(failure)
        code.release(self.returned.value)
        self.returned.value = code.null
        code.jump(self.exit)
        self.finish()
        code.open(self.exit)
        for name in self.locals:
            self.store(name, code.null)
        code.give(self.returned.value)
        return code

    def _declare(self, tree: ast.FunctionDef, is_method: bool) -> None:
        code, nodes = self.code, list(ast.walk(tree))
        stored = [node for node in nodes if type(node) is ast.Name and type(node.ctx) is not ast.Load]
        inner = [name for node in nodes if type(node) is ast.comprehension for name in ast.walk(node.target)]
        names = {node.id for node in stored if node not in inner}
        names |= {node.name for node in nodes if type(node) is ast.ExceptHandler and node.name}
        names -= {name for node in nodes if type(node) is ast.Global for name in node.names}
        names |= {extra.arg for extra in (tree.args.vararg, tree.args.kwarg) if extra}
        for name in [*sorted(names), *(self.local_for(node) for node in stored if node in inner)]:
            self.locals[name] = code.variable(code.null)
        for name, value in self._arguments(tree, is_method).items():
            if name in names:
                self.store(name, self.taken(value))
            else:
                self.fixed[name] = value
        self.scope = {name: name for name in [*names, *self.fixed]}

    def _arguments(self, tree: ast.FunctionDef, is_method: bool) -> dict[str, Val]:
        """A call that does not plainly fit goes to the interpreted function, which may raise the usual error."""
        code, (this, given, count, keywords) = self.code, self.code.parameters
        parameters = list(inspect.signature(self.function).parameters.values())
        found = {parameters.pop(0).name: this} if is_method else {}
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if len(named) < len(parameters):
            if named or len(parameters) != 2:
                self.refuse(tree, "*args or **kwargs beside other parameters")
            found[parameters[0].name] = self.own(code.routine(objects.tuple_of, given, count))
            found[parameters[1].name] = self.own(code.routine(objects.keywords, given + count * 8, keywords))
            return found
        table = code.refer("parameters", int(is_method))
        values, fits = code.stack(8 * len(named), 8), code.variable(0, I32)
        with code.when(count <= sum(each.kind is not each.KEYWORD_ONLY for each in named)):
            fits.value = code.routine(objects.bind, values, table, len(named), given, count, keywords)
        with code.when(fits.value.eq(0)):
            callee = code.refer("original")
            callee = self.own(code.api("PyMethod_New", PTR, callee, this)) if is_method else callee
            code.give(
                self.taken(self.result(code.api("PyObject_Vectorcall", PTR, callee, given, count, keywords), callee))
            )
        return found | {each.name: code.at(values, index) for index, each in enumerate(named)}

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            rule = getattr(self, f"_do_{type(node).__name__}", None)
            if rule is None or (isinstance(node, ast.For | ast.While) and node.orelse):
                self.refuse(node, "this statement")
            before = list(self.live)
            rule(node)
            assert self.live == before

    def _go(self, label: str) -> None:
        """Jump, and take what may follow as unreachable."""
        self.code.jump(label)
        self.code.open(self.code.label())

    # Simple statements

    def _do_Pass(self, node: ast.stmt) -> None:
        pass

    _do_Global = _do_Pass

    def _do_Expr(self, node: ast.Expr) -> None:
        self.drop(self.value(node.value))

    def _do_Assign(self, node: ast.Assign) -> None:
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(parts)) if len(targets) == len(parts) and are_plain(
                targets + parts
            ):
                return self.assign_all(targets, [self.held(self.value(part)) for part in parts])
        value = self.held(self.value(node.value))
        for target in node.targets[:-1]:
            self.assign(target, value)
        self.assign_all(node.targets[-1:], [value])

    def _do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._do_Assign(ast.Assign([node.target], node.value))

    def _do_AugAssign(self, node: ast.AugAssign) -> None:
        target: Any = copy.copy(node.target)
        parts = {
            name: self.held(self.value(getattr(target, name))) for name in ("value", "slice") if hasattr(target, name)
        }
        for name, value in parts.items():
            setattr(target, name, Evaluated(value))
        a, b = self.value(target), self.value(node.value)
        new = self.result(self.code.api(f"PyNumber_InPlace{ARITHMETIC[type(node.op)]}", PTR, a, b), a, b)
        self.assign_all([target], [new])
        self.drop(*parts.values())

    def _do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if type(target) is ast.Name:
                self.store(self.scope[target.id], self.code.null)
            else:
                self.drop(self.interpreted(ast.copy_location(ast.Delete([target]), node)))

    def _do_Assert(self, node: ast.Assert) -> None:
        self.test(node.test, holds := self.code.label(), fails := self.code.label())
        self.code.open(fails)
        self.drop(self.interpreted(node))
        self.code.jump(holds)
        self.code.open(holds)

    def _do_Raise(self, node: ast.Raise) -> None:
        if node.exc is None:
            return self._throw(self.errors[-1])
        self.drop(self.interpreted(node))

    def _throw(self, error: Val) -> None:
        code = self.code
        traceback = code.api("PyException_GetTraceback", PTR, error)
        code.api("PyErr_Restore", None, code.keep(code.type_of(error)), code.keep(error), traceback)
        self._go(self.unwinding())

    # Control flow

    def _do_If(self, node: ast.If) -> None:
        yes, no, end = [self.code.label() for _ in range(3)]
        self.test(node.test, yes, no)
        for label, statements in ((yes, node.body), (no, node.orelse)):
            self.code.open(label)
            self.block(statements)
            self.code.jump(end)
        self.code.open(end)

    def _turn(self, statements: list[ast.stmt], onward: str, end: str) -> None:
        self.blocks.append(_Loop(onward, end, len(self.live)))
        self.block(statements)
        self.blocks.pop()

    def _do_For(self, node: ast.For) -> None:
        self.loop(node.target, node.iter, lambda onward, end: self._turn(node.body, onward, end), self.scope)

    def _do_While(self, node: ast.While) -> None:
        code = self.code
        code.jump(head := code.label())
        code.open(head)
        self.test(node.test, body := code.label(), end := code.label())
        code.open(body)
        self._turn(node.body, head, end)
        code.jump(head)
        code.open(end)

    def _do_Break(self, node: ast.Break | ast.Continue) -> None:
        if type(loop := self.blocks[-1]) is not _Loop:
            self.refuse(node, "a jump out of a `finally` or a `with`")
        for value in self.live[loop.live :]:
            self.code.release(value)
        self._go(loop.end if type(node) is ast.Break else loop.onward)

    _do_Continue = _do_Break

    def _do_Return(self, node: ast.Return) -> None:
        new, blocks, handler = self.taken(self.value(node.value or ast.Constant(None))), self.blocks, self.handler
        self.code.release(self.returned.value)  # An earlier return may have ended in an exception.
        self.returned.value = new
        for depth, block in reversed(list(enumerate(blocks))):
            if type(block) is _Finally:
                self.blocks, self.handler = blocks[:depth], block.handler
                block.emit()
        self.blocks, self.handler = blocks, handler
        for value in self.live:
            self.code.release(value)
        self._go(self.exit)

    # Exceptions

    def _attempt(
        self, body: Callable[[], None], orelse: Callable[[], None], handle: Callable[[Val, str], None]
    ) -> None:
        """`handle` is given the exception and the label of the end. Unless it goes there, it is raised again."""
        code, outer, end = self.code, self.handler, self.code.label()
        self.handler = (failure := code.label()), len(self.live)
        body()
        self.handler = outer
        orelse()
        code.jump(end)
        code.open(failure)
        self.live.append(error := code.routine(objects.caught))
        self.errors.append(error)
        handle(error, end)
        self._throw(self.errors.pop())
        self.live.remove(error)
        code.jump(end)
        code.open(end)

    def _guarded(self, body: Callable[[], None], final: Callable[[], None], handle: Callable[[Val, str], None]) -> None:
        block = _Finally(final, self.handler)

        def inside() -> None:
            self.blocks.append(block)
            body()
            self.blocks.pop()

        self._attempt(inside, final, handle)

    def _do_Try(self, node: ast.Try) -> None:
        code = self.code
        if node.finalbody:
            inner = [ast.Try(node.body, node.handlers, node.orelse, [])] if node.handlers else node.body
            final = functools.partial(self.block, node.finalbody)
            return self._guarded(lambda: self.block(inner), final, lambda error, end: final())

        def handle(error: Val, end: str) -> None:
            for clause in node.handlers:
                kinds = self.value(clause.type or ast.Name("BaseException"))
                matches = code.api("PyErr_GivenExceptionMatches", I32, error, kinds).ne(0)
                self.drop(kinds)
                with code.when(matches):
                    if clause.name:
                        self.store(clause.name, code.keep(error))
                    self.block(clause.body)
                    if clause.name:
                        self.store(clause.name, code.null)
                    code.release(error)
                    self._go(end)

        self._attempt(lambda: self.block(node.body), lambda: self.block(node.orelse), handle)

    def _do_With(self, node: ast.With) -> None:
        code, (first, *others) = self.code, node.items
        if first.optional_vars:
            self.refuse(node, "`with ... as`")
        manager = self.held(self.value(first.context_expr))

        def call(name: str, *arguments: Val) -> Val:
            return self.method_called(name, [self.lent(manager), *arguments])

        def handle(error: Val, end: str) -> None:
            is_swallowed = self.truth(
                answer := call("__exit__", code.type_of(error), self.lent(error), code.constant(None))
            )
            self.drop(answer)
            with code.when(is_swallowed):
                code.release(error)
                self._go(end)

        self.drop(call("__enter__"))
        body = [ast.copy_location(ast.With(others, node.body), node)] if others else node.body
        nothing = [code.constant(None) for _ in range(3)]
        self._guarded(lambda: self.block(body), lambda: self.drop(call("__exit__", *nothing)), handle)
        self.drop(manager)
