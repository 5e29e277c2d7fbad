"""`python -m paddle.distributed.launch`, which is `proa launch`."""

import sys

from proa.distributed._launcher import main

__all__ = ["launch"]


def launch() -> None:
    """Run the job that the command line describes, and exit with its status."""
    sys.exit(main(sys.argv[1:]))


if __name__ == "__main__":
    launch()
