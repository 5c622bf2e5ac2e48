import pytest
from sketches import Sketch


@pytest.fixture
def net(tmp_path):
    pytest.importorskip("onnx")
    return Sketch(tmp_path)
