"""`python -m fitmesh` is the fit-mesh command."""

import sys

from fitmesh.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
