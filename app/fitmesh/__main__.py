"""`python -m fitmesh` is the fit-mesh command."""

import sys

from fitmesh.cli.main import run

if __name__ == "__main__":
    sys.exit(run())
