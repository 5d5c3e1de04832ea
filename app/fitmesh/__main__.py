"""`python -m fitmesh` is the fit-mesh command."""

from fitmesh.cli.main import run

if __name__ == "__main__":
    run()
