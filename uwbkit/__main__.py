"""``python -m uwbkit`` is the ``uwbkit`` command."""

import sys

from uwbkit.cli import main

if __name__ == "__main__":
    sys.exit(main())
