"""A compiled function does what the interpreter does with it, and holds on to nothing."""

import gc
import importlib.util
import itertools
import sys
import tracemalloc
from pathlib import Path

import pytest
import support

import proa
from proa._engine.backends.cpu.python import twins
from proa._engine.core.value import Value
from proa._engine.ir.hot import marked

pytestmark = pytest.mark.skipif(not twins.are_possible(), reason="this interpreter only interprets")


def imported(path):
    spec = importlib.util.spec_from_file_location(f"compiled_{path.stem}", path)
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def twin_of(function):
    return twins.twins_of([function], may_compile=True).get(function)


functions = imported(Path(__file__).with_name("functions.py"))


class Moody:
    def __bool__(self):
        raise OverflowError

    def __iter__(self):
        yield 1
        raise OverflowError

    def __repr__(self):
        return "moody"


ARGUMENTS = [0, 1, 3, -2, 1000.5, None, "", "xy", (), (1, 2), [3, (4, 5)], [1, 2, 3], {1: 2}, {2}, Moody()]


def outcome(function, *args, **kwargs):
    try:
        return repr(function(*args, **kwargs))
    except Exception as error:
        return type(error), type(error.__cause__)


@pytest.mark.parametrize("function", functions.ALL, ids=lambda function: function.__name__)
def test_results_and_errors_are_the_interpreters(function):
    twin = twin_of(function)
    assert type(twin) is type(len)
    for pair in itertools.product(ARGUMENTS, repeat=2):
        assert outcome(twin, *pair) == outcome(function, *pair), pair


@pytest.mark.parametrize("function", functions.ALL, ids=lambda function: function.__name__)
def test_no_reference_is_kept_or_lost(function):
    twin, watched = twin_of(function), ARGUMENTS[9:]

    def after_all_calls():
        for pair in itertools.product(ARGUMENTS, repeat=2):
            outcome(twin, *pair)
        del pair
        gc.collect(1)
        return list(map(sys.getrefcount, watched))

    before = after_all_calls()
    tracemalloc.start()
    try:
        for _ in range(20):
            after = after_all_calls()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert after == before
    assert kept < 20_000  # One small object for each call would be ten times that.


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((), {}), ((1,), {}), ((1, 2), {}), ((1, 2, 3), {}), ((1,), {"c": 5}), ((), {"b": 1, "a": 2}), ((1,), {"a": 2}),
        ((1,), {"d": 2}), ((), {"b": 1}),
    ],
    ids=str,
)  # fmt: skip
@pytest.mark.parametrize("name", ["method", "spread"])
def test_arguments_bind_as_usual(name, args, kwargs):
    method, log = getattr(functions.Log, name), functions.Log("notes")
    assert outcome(twin_of(method), log, *args, **kwargs) == outcome(method, log, *args, **kwargs)


def test_fields_are_read_wherever_they_are_kept(project):
    module = imported(
        project.write(
            "fields.py",
            """
            def swap(thing, name, new):
                if name == "data":
                    old, thing.data = thing.data, new
                elif name == "_link":
                    old, thing._link = thing._link, new
                else:
                    old, thing._value = thing._value, new
                return old
            """,
        )
    )
    twin, tensor, value = twin_of(module.swap), proa.ones([2]), object.__new__(Value)
    with pytest.raises(AttributeError, match="data"):
        twin(value, "data", 1)
    value.data = 1
    assert (twin(value, "data", 2), value.data) == (1, 2)
    assert (twin(tensor, "_link", 3), twin(tensor, "_link", 4), tensor._link) == (None, 3, 4)
    vars(tensor)["_link"] = 5
    assert (twin(tensor, "_link", None), vars(tensor)["_link"]) == (5, None)


@pytest.mark.parametrize(
    "body",
    ["yield 1", "import os", "with a as b: pass", "*x, y = a", "return f'{(x := a)}'", "for x in a: pass\n else: pass"],
)
def test_what_has_no_rule_is_refused(project, body):
    with pytest.raises(NotImplementedError, match=r"odd, line \d: .* cannot be compiled"):
        twin_of(imported(project.write("odd.py", f"def odd(a):\n {body}\n")).odd)


def test_source_that_changed_after_its_import_is_not_compiled(project):
    module = imported(project.write("edited.py", "def answer():\n return 1\n"))
    project.write("edited.py", "def answer():\n return 2\n")
    assert twin_of(module.answer) is None


def test_every_marked_function_is_replaced():
    assert marked and all(type(twins.twins[function]) is not type(function) for function in marked)
    assert proa._engine.core.views.wrap in twins.twins.values()


_TRAINING = """
import proa
from proa._engine import backends
from proa._engine.backends.cpu.python import twins

backends._LONG_SECONDS = 0
proa.seed(0)
net = proa.nn.Linear(3, 2)
optimizer = proa.optimizer.Adam(parameters=net.parameters())

def step():
    (loss := net(proa.randn([4, 3])).square().mean()).backward()
    optimizer.step()
    optimizer.clear_grad()
    return float(loss)

losses = [step() for _ in range(300)]
if twins._compiler:
    twins._compiler.wait()
print(bool(twins._compiler), [step() for _ in range(300)][-1].hex(), bool(twins.twins))
"""


def test_a_long_run_has_them_compiled_apart_and_keeps_its_bits(tmp_path):
    def run(recorder):
        process = support.start_python(_TRAINING, PROA_RECORDER=recorder, PROA_CACHE_DIR=tmp_path)
        return support.output_of(process).split()

    _, loss, is_compiled = run("interpreted")
    assert is_compiled == "False"
    assert run(None) == ["True", loss, "True"]
    assert run(None) == ["False", loss, "True"]


def test_a_remembered_method_follows_its_class(project):
    call = twin_of(imported(project.write("methods.py", "def call(x):\n    return x.name()\n")).call)
    base = type("Base", (), {"__slots__": (), "name": lambda self: "base"})
    heir, with_fields = type("Heir", (base,), {"__slots__": ()}), type("WithFields", (base,), {})
    assert [call(heir()), call(heir())] == ["base", "base"]
    base.name = lambda self: "changed"
    assert call(heir()) == "changed"
    heir.name = staticmethod(lambda: "static")
    one = with_fields()
    assert [call(heir()), call(base()), call(one)] == ["static", "changed", "changed"]
    one.name = lambda: "own"
    assert [call(one), call(base())] == ["own", "changed"]
    del base.name
    with pytest.raises(AttributeError):
        call(base())


def test_a_remembered_global_follows_its_module(project):
    module = imported(project.write("names.py", "before = 0\nvalue = 1\ndef read():\n    return value\n"))
    read = twin_of(module.read)
    assert [read(), read()] == [1, 1]
    module.value = 2
    assert read() == 2
    del module.before
    vars(module).update({f"name{number}": number for number in range(100)})
    assert read() == 2
    vars(module)[0], module.value = "a key that is no string", 3
    assert [read(), read()] == [3, 3]
    del module.value
    with pytest.raises((NameError, KeyError)):
        read()


def test_new_fields_keep_their_order(project):
    source = "def fill(x):\n    x.stop_gradient = 1\n    x._node = 2\n    x._link = 3\n    x._node = 4\n"
    twin_of(imported(project.write("filling.py", source)).fill)(tensor := object.__new__(proa.Tensor))
    assert list(vars(tensor).items()) == [("stop_gradient", 1), ("_node", 4), ("_link", 3)]
