from tests.plots.figures import figures  # noqa: F401
