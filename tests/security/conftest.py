import pytest

from support.secured import secured_broker


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as running:
        yield running


@pytest.fixture(scope="package")
def topic(secured):
    name = secured.kafka.topic()
    secured.kafka.send(name, {"id": 1}, {"id": 2})
    return name
