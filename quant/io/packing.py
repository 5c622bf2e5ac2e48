"""Narrow codes, several to a word: the first in the lowest bits, and each row in whole words."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from quant.api.aliases import Array
from quant.core.dtypes import as_dtype, traits_of
from quant.io.entries import Bytes, Entry, Streamed

STRETCH = 1 << 18  # bytes at a time, so that NumPy's passes stay in the cache


@dataclass(frozen=True)
class Packing:
    word: str  # the stored dtype
    is_biased: bool = False  # each code is stored less the lowest, so none is negative
    is_flat: bool = False  # the whole tensor is one row

    def per_word(self, dtype: str) -> int:
        return 8 * as_dtype(self.word).itemsize // traits_of(dtype).bits

    def shape_of(self, shape: tuple[int, ...], dtype: str) -> tuple[int, ...]:
        """That of the words which hold such codes."""
        *rows, length = self._rows(shape)
        return (*rows, -(-length // self.per_word(dtype)))

    def pack(self, codes: Entry) -> Entry:
        if isinstance(codes, Unpacked) and codes.packing == self:
            return codes.words
        shape = self.shape_of(codes.shape, codes.dtype)
        return Streamed.of(shape, self.word, partial(self._packed_pieces, codes))

    def unpack(self, words: Entry, shape: tuple[int, ...], dtype: str) -> "Unpacked":
        make = partial(self._unpacked_pieces, words, shape, dtype)
        return Unpacked(shape, dtype, math.prod(shape), make, words, self)

    def _rows(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (math.prod(shape),) if self.is_flat else shape

    def _packed_pieces(self, codes: Entry) -> Iterator[Bytes]:
        bits, per_word = traits_of(codes.dtype).bits, self.per_word(codes.dtype)
        *rows, length = self._rows(codes.shape)
        pads_rows = math.prod(rows) > 1 and length % per_word
        for piece in _in_multiples(codes.pieces(), length if pads_rows else per_word):
            fields = piece.reshape(-1, length if pads_rows else len(piece)) & (1 << bits) - 1
            fields ^= self.is_biased << bits - 1
            if padding := -fields.shape[1] % per_word:
                fields = np.pad(fields, [(0, 0), (0, padding)])
            lanes = fields.reshape(-1).view(f"<u{8 // bits}")
            for shift in _shifts(bits):
                lanes |= lanes >> shift
            yield lanes.astype(np.uint8).data

    def _unpacked_pieces(self, words: Entry, shape: tuple[int, ...], dtype: str) -> Iterator[Bytes]:
        bits, per_word = traits_of(dtype).bits, self.per_word(dtype)
        *rows, length = self._rows(shape)
        padded, left = length + -length % per_word, math.prod(shape)
        pads_rows = math.prod(rows) > 1 and padded != length
        for piece in _in_multiples(words.pieces(), padded * bits // 8 if pads_rows else 1):
            lanes = piece.astype(f"<u{8 // bits}")
            for shift in _shifts(bits):
                lanes |= lanes << shift
            fields = lanes.view(np.uint8)
            fields &= (1 << bits) - 1
            fields ^= self.is_biased << bits - 1
            fields = fields.reshape(-1, padded)[:, :length].ravel() if pads_rows else fields[:left]
            left -= len(fields)
            yield fields.data


@dataclass(frozen=True, eq=False)
class Unpacked(Streamed):
    """Codes, one to a byte, that are stored as `words`."""

    words: Entry
    packing: Packing


def _shifts(bits: int) -> list[int]:
    """Those that move the fields of one byte to a byte each, or back."""
    return [(8 - bits) * step for step in (1, 2) if 2 * step * bits <= 8]


def _in_multiples(pieces: Iterable[Bytes], unit: int) -> Iterator[Array]:
    """The same bytes, in arrays whose lengths are multiples of `unit`, but for the last."""
    rest, stretch = np.empty(0, np.uint8), STRETCH + -STRETCH % unit
    for piece in pieces:
        array = np.frombuffer(piece, np.uint8)
        array = np.concatenate([rest, array]) if len(rest) else array
        whole, rest = np.split(array, [len(array) - len(array) % unit])
        for start in range(0, len(whole), stretch):
            yield whole[start : start + stretch]
    if len(rest):
        yield rest
