from functools import cache

import pytest

from tests.compat.release import VERSIONS, Release


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    """Gives the release of a version, which is unpacked once."""
    return cache(lambda version: Release(tmp_path_factory.mktemp("release"), version))


@pytest.fixture(scope="module", params=VERSIONS)
def release(request, releases):
    """Each release in turn. `only_release` limits a test to one."""
    return releases(request.param)


@pytest.fixture
def url(service):
    """Today's handlers."""
    with service.served() as url:
        yield url


@pytest.fixture(params=[True, False], ids=["released", "today's"])
def released(request):
    """Whether to run the release's own code, which shows that the test asks only what it gave."""
    return request.param
