"""QTensor as an array."""

import pickle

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
    for key in ([0, 1], np.array([True, False]), True, 0.5):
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
