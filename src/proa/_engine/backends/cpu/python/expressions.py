"""Python's expressions as calls of the C API."""

from __future__ import annotations

import ast
import dis
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any, NoReturn

from proa._engine.backends.cpu.codegen.values import I32, I64, PTR, Val
from proa._engine.backends.cpu.python import lookups, objects
from proa._engine.backends.cpu.python.frames import Frame
from proa._engine.backends.cpu.python.references import named

ARITHMETIC: dict[type, str] = {
    ast.Add: "Add", ast.Sub: "Subtract", ast.Mult: "Multiply", ast.FloorDiv: "FloorDivide", ast.Mod: "Remainder",
    ast.BitOr: "Or", ast.BitAnd: "And", ast.LShift: "Lshift", ast.RShift: "Rshift", ast.Div: "TrueDivide",
}  # fmt: skip
_RELATIONS: dict[type, int] = {ast.Lt: 0, ast.LtE: 1, ast.Eq: 2, ast.NotEq: 3, ast.Gt: 4, ast.GtE: 5}


class Evaluated(ast.expr):
    """Stands for an expression that must not be evaluated again."""

    def __init__(self, result: Val) -> None:
        self.result = result


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for inner in code.co_consts:
        if type(inner) is CodeType:
            yield from _names_in(inner)


def are_plain(nodes: Sequence[ast.expr]) -> bool:
    return not any(type(node) is ast.Starred for node in nodes)


class Expressions(Frame):
    """Each `_on_...` gives the value of one kind of node, or None to leave it to the interpreter."""

    def __init__(self, function: FunctionType, tree: ast.FunctionDef, lasting: Collection[str]) -> None:
        super().__init__(function)
        self.lasting = lasting  # the globals that are never bound again
        self.scope: dict[str, str] = {}  # the local that each name stands for
        self.rebound = {node.target.id for node in ast.walk(tree) if type(node) is ast.NamedExpr}

    def refuse(self, node: ast.stmt | ast.expr, what: str) -> NoReturn:
        raise NotImplementedError(f"{self.function.__qualname__}, line {node.lineno}: {what} cannot be compiled.")

    def value(self, node: ast.expr) -> Val:
        rule = getattr(self, f"_on_{type(node).__name__}", None)
        found: Val | None = rule and rule(node)
        return self.interpreted(ast.copy_location(ast.Return(node), node)) if found is None else found

    def interpreted(self, statement: ast.stmt) -> Val:
        """The result of a Python function that consists of `statement`."""
        if any(type(node) is ast.NamedExpr for node in ast.walk(statement)):
            self.refuse(statement, "a name that is bound in an expression with no rule")
        names = sorted(self.scope.keys() & set(_names_in(self._compiled(statement, []))))
        function = self.code.refer("interpreted", self._compiled(statement, names))
        return self.called(function, [self.value(ast.Name(name)) for name in names])

    def _compiled(self, statement: ast.stmt, parameters: list[str]) -> CodeType:
        module: Any = ast.parse(f"def {self.function.__name__}({', '.join(parameters)}): pass")
        module.body[0].body = [statement]
        made = compile(module, self.function.__code__.co_filename, "exec")
        return next(inner for inner in made.co_consts if type(inner) is CodeType)

    def called(self, callee: Val, arguments: list[Val], names: tuple[str, ...] = (), how: Any = lookups.call) -> Val:
        code = self.code
        keywords = code.constant(names) if names else code.null
        new = code.routine(how, callee, self.array(arguments), len(arguments) - len(names), keywords)
        return self.result(new, *arguments, callee)

    def method_called(self, name: str, arguments: list[Val], names: tuple[str, ...] = ()) -> Val:
        site = self.code.refer("method", (name, len(self.code.references)))
        return self.called(site, arguments, names, lookups.call_method)

    def known(self, node: ast.expr) -> Any:
        """What a name stands for, if that never changes."""
        if type(node) is not ast.Name or node.id in self.scope:
            return None
        is_lasting = node.id in self.lasting or node.id not in self.function.__globals__
        return named(self.function, node.id) if is_lasting else None

    # Conditions

    def truth(self, value: Val) -> Val:
        return self.checked(self.code.routine(objects.truth, value)).ne(0)

    def test(self, node: ast.expr, yes: str, no: str) -> None:
        """Go to one of two labels."""
        code = self.code
        if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
            return self.test(node.operand, no, yes)
        if type(node) is ast.BoolOp:
            for operand in node.values[:-1]:
                onward = code.label()
                self.test(operand, *((onward, no) if type(node.op) is ast.And else (yes, onward)))
                code.open(onward)
            return self.test(node.values[-1], yes, no)
        if (holds := self._fact(node)) is None:
            holds = self.truth(value := self.value(node))
            self.drop(value)
        code.leave(yes, holds)
        code.jump(no)

    def _fact(self, node: ast.expr) -> Val | None:
        """The outcome of a comparison that can only give True or False."""
        if type(node) is not ast.Compare or len(node.ops) > 1 or (kind := type(node.ops[0])) in _RELATIONS:
            return None
        a, b = self.value(node.left), self.value(node.comparators[0])
        if kind in (ast.Is, ast.IsNot):
            holds = a.eq(b)
        else:
            holds = self.checked(self.code.api("PySequence_Contains", I32, b, a)).ne(0)
        self.drop(a, b)
        return holds if kind in (ast.Is, ast.In) else ~holds

    def _either(self, condition: ast.expr, *choices: ast.expr) -> Val:
        code, labels = self.code, [self.code.label() for _ in range(3)]
        chosen = code.variable(code.null)
        self.test(condition, *labels[:2])
        for label, choice in zip(labels, choices):
            code.open(label)
            chosen.value = self.taken(self.value(choice))
            code.jump(labels[2])
        code.open(labels[2])
        self.live.append(chosen.value)
        return self.live[-1]

    def _on_IfExp(self, node: ast.IfExp) -> Val:
        return self._either(node.test, node.body, node.orelse)

    def _on_BoolOp(self, node: ast.BoolOp) -> Val:
        code, end = self.code, self.code.label()
        chosen = code.variable(code.null)
        for operand in node.values[:-1]:
            chosen.value = value = self.held(self.value(operand))
            code.leave(end, self.truth(value) if type(node.op) is ast.Or else ~self.truth(value))
            self.drop(value)
        chosen.value = self.taken(self.value(node.values[-1]))
        code.jump(end)
        code.open(end)
        self.live.append(chosen.value)
        return self.live[-1]

    def _on_Compare(self, node: ast.Compare) -> Val:
        code = self.code
        if (holds := self._fact(node)) is not None:
            return code.select(holds, code.constant(True), code.constant(False))
        if len(node.ops) > 1:
            a, b = [self.held(self.value(operand)) for operand in (node.left, node.comparators[0])]
            first = ast.Compare(Evaluated(a), node.ops[:1], [Evaluated(b)])
            rest = ast.Compare(Evaluated(b), node.ops[1:], node.comparators[1:])
            outcome = self._on_BoolOp(ast.BoolOp(ast.And(), [first, rest]))
            self.drop(a, b)
            return outcome
        a, b, relation = self.value(node.left), self.value(node.comparators[0]), _RELATIONS[type(node.ops[0])]
        return self.result(code.api("PyObject_RichCompare", PTR, a, b, code.value(relation, I32)), a, b)

    # Names and operators

    def _on_Evaluated(self, node: Evaluated) -> Val:
        return self.lent(node.result)

    def _on_Constant(self, node: ast.Constant) -> Val:
        return self.code.constant(node.value)

    def _on_Name(self, node: ast.Name) -> Val:
        code = self.code
        if node.id in self.scope:
            value = self.load(self.scope[node.id])
            return self.held(value) if node.id in self.rebound else value
        if self.known(node) is not None:
            return code.refer("global", node.id)
        return self.own(code.routine(lookups.variable, code.refer("variable", node.id)))

    def _on_NamedExpr(self, node: ast.NamedExpr) -> Val:
        self.assign(node.target, value := self.held(self.value(node.value)))
        return value

    def _on_Attribute(self, node: ast.Attribute) -> Val:
        if type(node.value) is ast.Name and type(self.known(node.value)) is ModuleType:
            site = self.code.refer("member", (node.value.id, node.attr))
            return self.own(self.code.routine(lookups.variable, site))
        owner = self.value(node.value)
        return self.result(self.code.routine(lookups.get, owner, self.code.refer("attribute", node.attr)), owner)

    def _on_Subscript(self, node: ast.Subscript) -> Val:
        owner, key = self.value(node.value), self.value(node.slice)
        return self.result(self.code.routine(objects.item, owner, key), owner, key)

    def _on_Slice(self, node: ast.Slice) -> Val:
        parts = [self.value(part or ast.Constant(None)) for part in (node.lower, node.upper, node.step)]
        return self.result(self.code.api("PySlice_New", PTR, *parts), *parts)

    def _on_BinOp(self, node: ast.BinOp) -> Val | None:
        if type(node.op) not in ARITHMETIC:
            return None
        a, b = self.value(node.left), self.value(node.right)
        return self.result(self.code.api(f"PyNumber_{ARITHMETIC[type(node.op)]}", PTR, a, b), a, b)

    def _on_UnaryOp(self, node: ast.UnaryOp) -> Val | None:
        if type(node.op) is ast.Not:
            return self._either(node.operand, ast.Constant(False), ast.Constant(True))
        if type(node.op) is not ast.USub:
            return None
        operand = self.value(node.operand)
        return self.result(self.code.api("PyNumber_Negative", PTR, operand), operand)

    def _on_Call(self, node: ast.Call) -> Val | None:
        code, names = self.code, tuple(keyword.arg or "" for keyword in node.keywords)
        if len(node.args) == 1 and type(spread := node.args[0]) is ast.Starred and not names:
            function, items = self.value(node.func), self.value(spread.value)
            given = self.result(code.api("PySequence_Tuple", PTR, items), items)
            return self.result(code.api("PyObject_Call", PTR, function, given, code.null), given, function)
        if not are_plain(node.args) or "" in names:
            return None
        arguments, is_unary = [*node.args, *(keyword.value for keyword in node.keywords)], len(node.args) == 1
        if type(node.func) is ast.Attribute and type(self.known(node.func.value)) is not ModuleType:
            values = [self.value(node.func.value), *map(self.value, arguments)]
            if node.func.attr == "append" and is_unary and not names:
                return self.result(code.routine(objects.append, *values), *values)
            return self.method_called(node.func.attr, values, names)
        callee = self.known(node.func)
        if not is_unary or names or not any(callee is own for own in (type, len, tuple, object.__new__)):
            return self.called(self.value(node.func), list(map(self.value, arguments)), names)
        x = self.value(arguments[0])
        if callee is type:
            new = code.keep(code.type_of(x))
        elif callee is len:
            new = code.api("PyLong_FromSsize_t", PTR, self.checked(code.api("PyObject_Size", I64, x)))
        elif callee is tuple:
            new = code.api("PySequence_Tuple", PTR, x)
        else:
            new = code.call(code.refer("object_new"), PTR, x, code.constant(()), code.null)
        return self.result(new, x)

    # Collections

    def _sequence(self, kind: type, nodes: list[ast.expr]) -> Val | None:
        if not are_plain(nodes):
            return None
        values = list(map(self.value, nodes))
        code, count = self.code, len(values)
        made = self.own(code.routine(objects.new_list, count) if kind is list else code.api("PyTuple_New", PTR, count))
        for index, value in enumerate(values):
            self.code.store(self.code.items_of(made, kind) + 8 * index, self.taken(value))
        return made

    def _on_Tuple(self, node: ast.Tuple) -> Val | None:
        return self._sequence(tuple, node.elts)

    def _on_List(self, node: ast.List) -> Val | None:
        return self._sequence(list, node.elts)

    def _on_Dict(self, node: ast.Dict) -> Val | None:
        if None in node.keys:
            return None
        made = self.own(self.code.api("PyDict_New", PTR))
        for pair in zip(filter(None, node.keys), node.values):
            key, value = map(self.value, pair)
            self.checked(self.code.api("PyDict_SetItem", I32, made, key, value), key, value)
        return made

    def _on_ListComp(self, node: ast.ListComp) -> Val | None:
        if len(node.generators) > 1:
            return None
        code, (clause,), outer = self.code, node.generators, self.scope
        own = {name.id: self.local_for(name) for name in ast.walk(clause.target) if type(name) is ast.Name}
        made = self.own(code.routine(objects.new_list, 0))

        def turn(onward: str, end: str) -> None:
            for condition in clause.ifs:
                self.test(condition, chosen := code.label(), onward)
                code.open(chosen)
            value = self.value(node.elt)
            self.drop(self.result(code.routine(objects.append, made, value), value))

        self.loop(clause.target, clause.iter, turn, outer | own)
        for local in own.values():
            self.store(local, code.null)
        return made

    @staticmethod
    def local_for(name: ast.Name) -> str:
        """The local of a comprehension's own variable."""
        return f"{name.id} at {name.lineno}:{name.col_offset}"

    def loop(self, target: ast.expr, over: ast.expr, turn: Callable[[str, str], None], scope: dict[str, str]) -> None:
        """`turn` writes the body, in `scope`. It is given the labels of the next turn and of the end."""
        code, outer, targets, parts = self.code, self.scope, [target], [over]
        is_counted = False
        if type(over) is ast.Call and type(target) is ast.Tuple and not over.keywords and are_plain(over.args):
            is_counted = self.known(over.func) is enumerate and (len(over.args), len(target.elts)) == (1, 2)
            if is_counted or (self.known(over.func) is zip and len(over.args) == len(target.elts)):
                targets, parts = target.elts, over.args
        iterables = list(map(self.value, parts))
        sources = [self.result(code.routine(objects.iterate, each), each) for each in iterables]
        counter, head, end, self.scope = code.variable(0), code.label(), code.label(), scope
        code.jump(head)
        code.open(head)
        index, items = counter.value, list[Val]()
        counter.value = index + 1
        for source in sources:
            found = code.routine(objects.advance, source, index)
            with code.when(found.convert("ptrtoint", "i64").eq(objects.END)):
                for earlier in items:
                    code.release(earlier)
                code.jump(end)
                code.open(code.label())
            items.append(self.own(found))
        if is_counted:
            items.insert(0, self.own(code.api("PyLong_FromSsize_t", PTR, index)))
        self.assign_all(targets, items)
        turn(head, end)
        code.jump(head)
        code.open(end)
        self.drop(*sources)
        self.scope = outer

    def assign_all(self, targets: Sequence[ast.expr], values: list[Val]) -> None:
        """Assign live values, and drop them."""
        for target, value in zip(targets, values):
            if type(target) is ast.Name and target.id in self.scope:
                self.store(self.scope[target.id], self.taken(value))
            else:
                self.assign(target, value)
                self.drop(value)

    def assign(self, target: ast.expr, value: Val) -> None:
        code = self.code
        if type(target) is ast.Name and target.id in self.scope:
            self.store(self.scope[target.id], code.keep(value))
        elif type(target) is ast.Name:
            site = code.refer("variable", target.id)
            self.checked(code.api("PyDict_SetItem", I32, code.at(site, 0), code.at(site, 1), value))
        elif type(target) is ast.Attribute:
            owner = self.value(target.value)
            self.checked(code.routine(lookups.put, owner, code.refer("attribute", target.attr), value), owner)
        elif type(target) is ast.Subscript:
            owner, key = self.value(target.value), self.value(target.slice)
            self.checked(code.api("PyObject_SetItem", I32, owner, key, value), owner, key)
        elif isinstance(target, ast.Tuple | ast.List) and are_plain(target.elts):
            whole = self.own(code.routine(objects.unpacked, value, len(target.elts)))
            items = code.items_of(whole)
            values = [self.held(code.at(items, index)) for index in range(len(target.elts))]
            self.drop(whole)
            self.assign_all(target.elts, values)
        else:
            self.refuse(target, "this target")
