"""One scenario for each kind of sink. `campaign.py` plays as many as you like."""

import pytest

from truth.scenario import Scenario, needs_a_broker
from truth.topics import hurry_the_cleaner
from truth.world import SINKS


@pytest.mark.parametrize("seed", range(len(SINKS)), ids=list(SINKS))
def test_no_right_row_is_made_wrong_and_the_last_run_mends(embedded_lab, seed, request):
    kafka = request.getfixturevalue("kafka") if needs_a_broker(seed) else None
    if kafka:
        hurry_the_cleaner(kafka)

    Scenario(embedded_lab, seed, kafka).play()
