import os

import pytest
from hypothesis import HealthCheck, settings

from relake.systems.broker import Broker
from support.kafka import Kafka
from support.lab import Lab, start_spark_small
from support.released import Released

os.environ |= {"GX_ANALYTICS_ENABLED": "false", "AWS_EC2_METADATA_DISABLED": "true"}
for inherited in ("RELAKE_ENGINE", "SPARK_REMOTE", "OPENLINEAGE_URL"):
    os.environ.pop(inherited, None)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running


@pytest.fixture(scope="session")
def kafka(broker):
    return Kafka(broker.bootstrap)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """Runs a command of the released relake."""
    return Released(tmp_path_factory.mktemp("released"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A run on Spark takes seconds, so the default tier has one test of each mechanism on it."""
    for item in items:
        on_spark = hasattr(item, "callspec") and item.callspec.params.get("engine") == "spark"
        if on_spark and not item.get_closest_marker("spark_too"):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(params=["embedded", "spark"])
def engine(request):
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def lab(tmp_path, engine):
    """Runs the test on both engines."""
    return Lab(tmp_path, engine)


@pytest.fixture
def embedded_lab(tmp_path):
    """For what no engine has a part in."""
    return Lab(tmp_path, "embedded")


@pytest.fixture(scope="session", autouse=True)
def small_spark():
    with start_spark_small():
        yield


@pytest.fixture
def spark():
    """The one local Spark session, which the `spark` engine shares."""
    from relake.systems.engines.local_spark import local_session

    return local_session({})
