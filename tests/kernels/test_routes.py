"""Each route, forced and confirmed on every instruction set."""

import draw
import numpy as np
import pytest
from reference import assert_same

import quant
from quant import QParams, QTensor
from quant.cpu.run import assume_cache, last_routes

pytestmark = pytest.mark.usefixtures("isa")


@pytest.fixture(autouse=True)
def large_cache():
    assume_cache(1 << 40)
    yield
    assume_cache(0)


def routes(case):
    assert_same(quant.concat(case.tensors, case.axis, **case.options), case.expected())
    return last_routes() - {"threaded"}


def scaled(rng, rows, widths, scale):
    tensors = [QTensor(draw.array(rng, (rows, width), "int8"), scale, 3) for width in widths]
    return draw.Join("concat", tensors, 1, {"qparams": QParams(1, -7)})


def test_copies(rng):
    assert routes(draw.rows(rng, 1, [300, 70, 5])) == {"end-to-end"}
    assert routes(draw.rows(rng, 9, [300, 70, 5])) == {"tiles"}


def test_weave(rng, isa):
    has_shuffles = isa != "portable"
    assert routes(draw.rows(rng, 2000, [3, 1])) == {"weave" if has_shuffles else "tiles"}
    assert ("weave" in routes(scaled(rng, 2000, [3, 3], 0.37))) == has_shuffles


def test_table(rng):
    assert routes(scaled(rng, 9, [700, 300], 1e9)) == {"tiles", "table"}  # too steep for a line


def test_line(rng, isa):
    fastest = "line" if isa == "avx2" else "table"
    assert routes(scaled(rng, 9, [700, 300], 0.371)) == {"tiles", fastest}


def test_gather(rng):
    case = draw.rows(rng, 40, [60, 8])
    case.tensors = [tensor[:, ::2] for tensor in case.tensors]
    assert routes(case) == {"tiles", "gather"}


def test_stream(rng):
    assume_cache(1 << 16)
    assert routes(draw.rows(rng, 3, [100_001, 50_003])) == {"tiles", "stream"}
    assert routes(scaled(rng, 3, [100_001, 50_003], 0.371)) >= {"tiles", "stream"}
    assert routes(draw.rows(rng, 3001, [200, 77])) == {"through-cache", "tiles", "stream"}
    assert routes(draw.rows(rng, 200_001, [3, 1])) >= {"through-cache", "stream"}
    for dtype in ("float16", "float32"):
        case = draw.Join("concat", [draw.tensor(rng, (300_001,), "int8")], 0, {"dtype": dtype})
        assert "stream" in routes(case)
    floats = [draw.array(rng, 300_001, np.float32)]
    assert "stream" in routes(draw.Join("concat", floats, 0, {"qparams": QParams(0.1)}))


@pytest.mark.usefixtures("three_threads")
def test_threaded(rng):
    for width, is_large in [(100, False), (100_000, True)]:
        routes(draw.rows(rng, 9, [width, 7]))
        assert ("threaded" in last_routes()) == (is_large and quant.runtime_info()["openmp"])
