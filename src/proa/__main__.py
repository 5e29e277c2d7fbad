"""`python -m proa`."""

import sys

from proa._cli import main

if __name__ == "__main__":
    sys.exit(main())
