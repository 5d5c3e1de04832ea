"""The fit-mesh command. Only this package knows Hydra."""
