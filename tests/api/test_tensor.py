"""QTensor as an array."""

import collections
import operator
import pickle
import tracemalloc

import draw
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QTensor


@pytest.fixture
def image(rng):
    tensor = draw.tensor(rng, (2, 3, 4, 5), "int8", 1)
    return QTensor(tensor.data, tensor.scale, tensor.zero_point, axis="C", layout="NCHW")


def test_wraps_without_copying():
    codes = np.zeros((2, 3), np.int16)
    tensor = QTensor(codes, 0.5, -3)
    assert tensor.data is codes
    assert (tensor.shape, tensor.ndim, tensor.size, tensor.nbytes) == ((2, 3), 2, 6, 12)
    assert repr(tensor) == "QTensor(shape=(2, 3), dtype=int16, scale=0.5, zero_point=-3)"
    assert QTensor(codes, 0.5, axis=-1).qparams == quant.QParams([0.5] * 3, 0, "int16", 1)


def test_pickles(image):
    copy = pickle.loads(pickle.dumps(image))
    assert (copy.qparams, copy.layout) == (image.qparams, "NCHW")
    assert_same(copy, image.data)


def test_bad_tensors():
    codes = np.zeros((2, 3), np.int8)
    with pytest.raises(TypeError, match="not float32"):
        QTensor(np.float32([1]), 1)
    with pytest.raises(ValueError, match="2 scales, but axis 1"):
        QTensor(codes, [1, 2], axis=1)
    for layout in ("N", "CC", "N1"):
        with pytest.raises(ValueError, match="2 different letters"):
            QTensor(codes, 1, layout=layout)
    tensor = QTensor(codes, 1)
    codes.dtype = np.uint8
    with pytest.raises(TypeError, match="holds uint8"):
        tensor.dequantize()


def random_key(rng, shape):
    key = [
        draw.pick(rng, [int(rng.integers(-n, n)), np.s_[:], np.s_[1:], np.s_[::-2], np.s_[:0]])
        for n in shape
    ]
    start = rng.integers(len(key) + 1)
    key[start : start + rng.integers(3)] = [...]
    if rng.random() < 0.3:
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


def test_indexing_keeps_the_values(rng, image):
    for _ in range(300):
        key = random_key(rng, image.shape)
        assert_same(image[key].dequantize(), reference.real(image)[key])
        assert image[key].size == 0 or np.shares_memory(image[key].data, image.data)
    assert (image[0].layout, image[0].axis) == ("CHW", 0)
    assert (image[:, 1].layout, image[:, 1].axis) == ("NHW", None)
    assert image[1, 2, 3, 4].shape == () and len(list(image)) == 2
    for key in (0.5, "C", [0.5], image):
        with pytest.raises(TypeError, match="integers, slices"):
            image[key]
    with pytest.raises(IndexError):
        image[2]


def test_region_copies_convert(rng, image):
    for _ in range(100):
        key, source = random_key(rng, image.shape), draw.tensor(rng, image.shape, "uint16", 3)
        expected = image.data.copy()
        expected[key] = reference.codes(source, image.qparams)[key]
        image[key] = source[key]
        assert_same(image, expected)
    row = draw.tensor(rng, (5,), "int8", 0)
    image[1] = row
    spread = np.broadcast_to(reference.real(row), image.shape)
    assert_same(image[1], reference.codes(spread, image.qparams)[1])
    image[...] = 0
    assert not image.dequantize().any()


def test_reshape_and_transpose(image):
    values = reference.real(image)
    for shape in [(2, 3, -1), (1, 2, 3, 20, 1), image.shape]:
        assert_same(image.reshape(shape).dequantize(), values.reshape(shape))
    for shape in [(6, 20), (3, 2, 20), (-1,)]:
        with pytest.raises(ValueError, match="stay whole"):
            image.reshape(*shape)
    last = image.transpose(0, 2, -1, 1)
    assert (last.layout, last.axis, image.transpose().layout) == ("NHWC", 3, "WHCN")
    assert_same(last.dequantize(), values.transpose(0, 2, 3, 1))


def test_layouts(image):
    assert quant.concat([image, image], "C").shape == (2, 6, 4, 5)
    assert quant.concat([image, image], "H").layout == "NCHW"
    assert quant.stack([image, image]).layout is None
    with pytest.raises(ValueError, match="input 1 has layout 'NHWC'"):
        quant.concat([image, QTensor(image.data, 1, layout="NHWC")])
    with pytest.raises(ValueError, match="out has layout 'NHWC'"):
        quant.concat([image], out=QTensor(image.data.copy(), 1, layout="NHWC"))


def test_split_and_unstack(image):
    first, rest = quant.split(image, [1, 2], "C")
    assert (first.axis, rest.axis, rest.shape) == (None, 1, (2, 2, 4, 5))
    assert_same(quant.concat([first, rest], "C").dequantize(), reference.real(image))
    planes = quant.unstack(image, 1)
    assert_same(quant.stack(planes, 1, qparams="keep"), image.data)
    assert all(np.shares_memory(part, image.data) for part in quant.unstack(image.data[0, 0, 0]))
    for sizes in ([1, 1], [4, -1]):
        with pytest.raises(ValueError, match="add up to 3"):
            quant.split(image, sizes, 1)


def test_numpy_functions(image):
    values = reference.real(image)
    assert_same(np.asarray(image), values)
    assert np.concatenate([image, image], axis=1).axis == 1
    assert np.stack([image, image], -1).qparams == image.qparams
    assert np.allclose(image, values) and np.mean(image) == values.mean()
    with pytest.raises(ValueError, match="read-only"):
        np.copyto(image, 0)
    with pytest.raises(ValueError, match="need a copy"):
        np.asarray(image, copy=False)


def test_numpy_functions_on_any_container(image):
    expected = np.vstack([reference.real(image)] * 2)
    for container in (collections.deque, collections.UserList):
        assert_same(np.vstack(container([image, image])), expected)


COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("dtype", draw.CODES)
def test_comparisons_are_those_of_the_real_values(rng, dtype, axis):
    for shape in [(2, 3), (7000, 10)]:
        tensor = draw.tensor(rng, shape, dtype, axis, lambda data: draw.scattered(rng, data))
        values = reference.real(tensor)
        some = values[0, 0]
        numbers = [0, 0.25, some, float(some) + 1e-12, np.float64(some) + 1e-12, np.array(some)]
        ends = [values.min(), values.max(), -1e9, np.inf, np.nan, np.float16(1), np.int64(-1), True]
        for other in [*numbers, *ends, values[0], tensor[::-1]]:
            real = reference.real(other) if isinstance(other, QTensor) else other
            for test in COMPARISONS:
                assert_same(test(tensor, other), test(values, real))
                assert_same(test(other, tensor), test(real, values))
    with pytest.raises(TypeError, match="unhashable"):
        hash(tensor)


def test_a_threshold_makes_no_float_copy(rng):
    scores = draw.tensor(rng, (8400, 81), "int8")
    tracemalloc.start()
    assert (scores > 0.25).shape == scores.shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * scores.size


def test_scalars(image):
    values, zero = reference.real(image), QTensor(np.int8([5]), 1, 5)
    assert not zero and QTensor(np.int8(0), 1, 5) and 0 in zero and 1 not in zero
    assert float(image[1, 2, 3, 4]) == image[1, 2, 3, 4].item() == values[1, 2, 3, 4]
    for index in [(7,), (-1,), (1, 2, 0, -1), ((0, 1, 2, 3),)]:
        assert image.item(*index) == values.item(*index)
    for call in (bool, QTensor.item):
        with pytest.raises(ValueError, match=r"more than one|size 1"):
            call(image)


@pytest.mark.parametrize("name", ["min", "max", "argmin", "argmax"])
def test_extremes(image, name):
    for tensor in (image, image[:, 1]):
        for axis in (None, 0, 1, -1):
            expected = getattr(reference.real(tensor), name)(axis)
            assert type(getattr(tensor, name)(axis)) is type(expected)
            assert_same(getattr(tensor, name)(axis=axis), expected)


def test_t_and_copy(image):
    assert_same(image.T.dequantize(), reference.real(image).T)
    copy = image.copy()
    assert (copy.qparams, copy.layout) == (image.qparams, "NCHW")
    assert (copy == image).all() and not np.shares_memory(copy.data, image.data)


def random_array_key(rng, shape):
    key = [
        draw.pick(rng, [np.s_[:], np.s_[::-2], 1, list(rng.integers(-n, n, 2)), [[0], [1], [0]]])
        for n in shape
    ]
    start = rng.integers(len(key) + 1)
    if rng.random() < 0.4:
        return (*[np.s_[:]] * start, rng.random(shape[start : start + 2]) < 0.6)
    key[start : start + rng.integers(2)] = draw.pick(rng, [[...], [None, ...]])
    return tuple(key)


def test_index_arrays_and_masks_keep_each_values_parameters(rng, image):
    values = reference.real(image)
    for _ in range(400):
        key = random_array_key(rng, image.shape)
        assert_same(image[key].dequantize(), values[key])
    assert_same(image[image > 1].dequantize(), values[values > 1])
    assert image[:, [2, 0]].qparams == quant.concat([image[:, 2:], image[:, :1]], 1).qparams
    assert image[[]].shape == (0, 3, 4, 5) and not np.shares_memory(image[[0]].data, image.data)


def test_assigning_through_a_mask(image):
    expected = np.maximum(reference.real(image), 0)
    image[image < 0] = 0
    assert_same(image.dequantize(), expected)


@pytest.mark.parametrize("shape", [(24,), (3, 8), (2, 3, 4, 1), (1, 3, 8)])
def test_reshaping_the_codes_in_place_is_refused(shape):
    for options in ({"scale": [1, 2, 3], "axis": 1}, {"scale": 1, "layout": "NCW"}):
        tensor = QTensor(np.ones((2, 3, 4), np.int8), **options)
        tensor.data.shape = shape
        for use in (np.asarray, pickle.dumps, lambda t: t[0], lambda t: quant.validate([t], t)):
            with pytest.raises(ValueError, match="reshaped in place"):
                use(tensor)
