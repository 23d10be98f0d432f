from tests.compat.conftest import release, releases

__all__ = ["release", "releases"]
