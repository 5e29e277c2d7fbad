"""The table from the types of 1.x operators to the functions that compute them."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from proa._lib.interchange import table
from proa._lib.interchange.renames import dtype_of, renamed


class Rule(NamedTuple):
    function: Callable[..., Any]
    names: dict[str, str]  # from slots and attributes to the function's parameters
    lists: set[str]  # the slots that hold any number of variables
    outputs: list[str]
    ignored: set[str]

    def knows(self, name: str) -> bool:
        return name in self.names or name in self.ignored


RULES: dict[str, Rule] = {}


def rule(types: str, function: Callable[..., Any], names: str = "X:x", outputs: str = "Out", ignored: str = "") -> None:
    """Have operators of these `types` call `function`, which works on variables and tensors alike.

    `names` pairs slots and attributes with its parameters, as in "X*:input axis:dim", where * marks a list. Any other
    goes to the parameter of its own name, is `ignored`, or is refused unless it is empty or false. The results fill the
    slots `outputs`; an operator's other outputs stay without a value.
    """
    pairs = dict(pair.split(":") for pair in names.split())
    lists = {slot[:-1] for slot in (*pairs, *outputs.split()) if slot.endswith("*")}
    parameters = {parameter: parameter for parameter in inspect.signature(function).parameters}
    parameters |= {slot.rstrip("*"): parameter for slot, parameter in pairs.items()}
    for kind in types.split():
        assert kind not in RULES, f"{kind} has two rules"
        RULES[kind] = Rule(
            function, parameters, lists, outputs.replace("*", "").split(), {*table.BOOKKEEPING, *ignored.split()}
        )


def lacks(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> list[str]:
    """What of such an operator is not supported."""
    if (found := RULES.get(kind)) is None:
        return [kind]
    given = [f"the input {slot}" for slot, items in inputs.items() if len(items) and not found.knows(slot)]
    given += [f"{name}={value!r:.40}" for name, value in attrs.items() if not found.knows(name) and value]
    return [f"{kind} with {what}" for what in given]


def translate(kind: str, inputs: Mapping[str, Sequence[Any]], attrs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Make the calls of one operator, and return its results by slot."""
    if kind not in RULES and (shared := renamed(kind, inputs, attrs)) is not None:
        outputs = zip(shared.slots, table.computed(*shared[:3]))
        return {slot.rstrip("*"): list(result) if "*" in slot else [result] for slot, result in outputs}
    if missing := lacks(kind, inputs, attrs):
        raise NotImplementedError(f"The operator {missing[0]} is not supported.")
    found = RULES[kind]
    arguments = {found.names[name]: value for name, value in attrs.items() if name in found.names}
    for slot, items in sorted(inputs.items(), key=lambda pair: pair[0] in found.lists):
        if len(items) and slot in found.names:  # An input replaces an attribute, and a list of inputs both.
            arguments[found.names[slot]] = list(items) if slot in found.lists or len(items) > 1 else items[0]
    if "dtype" in arguments:
        arguments["dtype"] = dtype_of(arguments["dtype"])
    results = found.function(**arguments)
    results = results if len(found.outputs) > 1 and isinstance(results, list | tuple) else [results]
    return {slot: list(result) if slot in found.lists else [result] for slot, result in zip(found.outputs, results)}
