"""Makes Ctrl-C, or any other action, come at a chosen point of a program."""

import contextlib
import itertools
import sys


@contextlib.contextmanager
def at_event(number, action, counter=None):
    """Call `action` at the `number`th place where CPython could run a signal handler: around a call."""
    counter, fired = counter or itertools.count(), []

    def hook(frame, event, argument):
        if event == "c_return" and argument.__name__ == "__enter__":  # Python 3.14 would never call `__exit__`.
            return
        if event in ("call", "c_return") and next(counter) == number:
            sys.setprofile(None)
            fired.append(True)
            action()

    sys.setprofile(hook)
    try:
        yield fired
    finally:
        sys.setprofile(None)


def interrupt():
    raise KeyboardInterrupt
