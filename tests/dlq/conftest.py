import pytest

from support.letters import Desk


@pytest.fixture
def desk(kafka, tmp_path):
    return Desk(kafka, tmp_path / "work space")
