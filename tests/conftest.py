import os
from pathlib import Path

import numpy as np
import pytest

import quant
from quant.cpu import threads
from quant.kernels import dispatch

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(params=dispatch.AVAILABLE)
def isa(request):
    """Runs a test on each instruction set that the CPU has."""
    default = dispatch.current()
    dispatch.use(request.param)
    assert dispatch.current() == request.param
    yield request.param
    dispatch.use(default)


@pytest.fixture
def three_threads():
    """Gives three threads to every job that is large enough, however the timing falls."""
    quant.set_num_threads(3)
    threads.set_eager(True)
    yield
    threads.set_eager(False)
    quant.set_num_threads(None)


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture
def recorded():
    """The folder of recorded runtime outputs and public models."""
    if "QUANT_TEST_DATA" not in os.environ:
        pytest.skip("QUANT_TEST_DATA is not set")
    return Path(os.environ["QUANT_TEST_DATA"])


@pytest.fixture(scope="session")
def queue():
    """That of the default OpenCL device."""
    try:
        return pytest.importorskip("quant.opencl").to_device(np.zeros(1)).queue
    except RuntimeError as error:
        if os.environ.get("QUANT_TEST_OPENCL"):
            raise
        pytest.skip(str(error))
