import os

import pytest
from hypothesis import HealthCheck, settings

from relake.systems.broker import Broker
from support.kafka import Kafka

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
