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


@pytest.mark.parametrize("width", [1, 2, 4, 8, 16])
def test_zip(rng, isa, width):
    for count in [*range(2, 19), 31, 63, 64, 65, 130]:
        found = routes(draw.rows(rng, draw.pick(rng, [66, 67, 100, 128]), [width] * count))
        needs_shuffles = count * width in (3, 5, 6, 7)
        assert found == {"tiles" if needs_shuffles and isa == "portable" else "zip"}
        rows = 20_000 // (width * min(count, 64 // width)) + int(rng.integers(20))  # over a tile
        routes(draw.rows(rng, rows, [width] * count, converts=True))


def test_table(rng):
    case = scaled(rng, 9, [700, 300], 0.01)
    case.options["qparams"] = QParams(0.02)  # float32 breaks these ties in no regular way
    assert routes(case) == {"tiles", "table"}


@pytest.mark.parametrize("scale", [0.371, 0.5, 0.99, 1.0, 1.7, 7.3])
def test_line(rng, isa, scale):
    fastest = "line" if isa in ("avx2", "neon") else "table"
    assert routes(scaled(rng, 9, [700, 300], scale)) == {"tiles", fastest}


@pytest.mark.parametrize("source", ["int8", "uint8"])
@pytest.mark.parametrize("target", ["int8", "uint8"])
def test_nearly_every_table_is_a_line(rng, isa, source, target):
    codes, lines = np.arange(1024).astype(source), 0
    for ratio in 2 ** rng.uniform(-6, 3, 200):
        tensor = QTensor(codes, ratio, draw.array(rng, None, source))
        grid = QParams(1, draw.array(rng, None, target), target)
        lines += "line" in routes(draw.Join("concat", [tensor], 0, {"qparams": grid}))
    assert lines >= 198 if isa in ("avx2", "neon") else lines == 0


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
