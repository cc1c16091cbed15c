from design.conftest import data  # noqa: F401
