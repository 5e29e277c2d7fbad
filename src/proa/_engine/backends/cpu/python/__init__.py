"""Compiles the functions that are marked `hot`, so that recording has one source and the speed of C.

They may use assignments, `if`, `for`, `while`, `try`, `with` (without `as`), `return`, `raise` and `del`. An expression
that has no rule here is left to the interpreter, and is given the locals as they are at that moment.
"""
