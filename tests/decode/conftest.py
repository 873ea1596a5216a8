import pytest

from support.registry import LocalRegistry, Writer, apicurio


@pytest.fixture
def local():
    with LocalRegistry() as registry:
        yield registry


@pytest.fixture(scope="session", params=["local", pytest.param("apicurio", marks=pytest.mark.slow)])
def registry_url(request, tmp_path_factory):
    if request.param == "apicurio":
        with apicurio(tmp_path_factory.mktemp("apicurio")) as url:
            yield url
    else:
        with LocalRegistry() as registry:
            yield registry.url


@pytest.fixture
def writer(registry_url):
    return Writer(registry_url)
