import pytest

from support.scene import Scene


@pytest.fixture
def scene(embedded_lab, request):
    return Scene(embedded_lab, request.node.name)
