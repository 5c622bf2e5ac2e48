"""A planned join: the result's description, and one conversion for each input."""
from collections import namedtuple

from quant.core import views

cimport cython
from cpython.mem cimport PyMem_Free

from quant.core.arrays cimport find_pitch
from quant.core.operands cimport CONVERT, STACK, has_shape, shape_tuple
from quant.core.rules cimport formula_name
from quant.kernels.dispatch cimport kernels
from quant.kernels.granularity cimport MAX_DIMS
from quant.kernels.job cimport COPY, DIRECT, NUMPY, TABLE, TABLE_SIZE

cnp.import_array()

# One input's conversion, for a runner written in Python. `source` and `target` are a scale,
# zero point and offset, if the grid is per-tensor; `table` is set for the method "table".
Step = namedtuple("Step", "method length source target formula table may_overflow")


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Recipe:
    """Everything about a join that does not depend on where its data lies. Never changed."""

    def __dealloc__(self):
        cdef OwnedTable* last
        PyMem_Free(self.conversions)
        while self.tables:
            last, self.tables = self.tables, self.tables.earlier
            PyMem_Free(last)

    @property
    def shape(self):
        return shape_tuple(self.geometry.shape, self.geometry.ndim)

    @property
    def axis(self):
        """The result's join axis, or None for a conversion."""
        return None if self.geometry.kind == CONVERT else self.geometry.axis

    def step(self, Py_ssize_t index):
        """How input `index` is converted. Every 8-bit conversion is given as a table."""
        cdef Table table
        if not 0 <= index < self.inputs.count:
            raise IndexError(index)
        cdef Conversion c = self.conversions[index]
        if c.method == COPY or c.method == NUMPY:
            return Step("copy" if c.method == COPY else "numpy", c.length, *[None] * 5)
        if c.method == DIRECT and fits_table(&c):
            kernels.build_table(&c, &table)
        return Step("table" if c.method == TABLE else "direct", c.length,
                    (c.source.scale, c.source.zero, c.source.offset),
                    (c.target.scale, c.target.zero, c.target.offset),
                    formula_name(c.formula),
                    (&c.table.entries[0])[:TABLE_SIZE] if c.method == TABLE else None,
                    c.may_overflow)

    def slots(self, array):
        """Each input's part of a result, as a view in that input's shape."""
        if self.geometry.kind == CONVERT:
            return [array]
        lengths = [self.conversions[index].length for index in range(self.inputs.count)]
        return views.slots(array, self.axis, None if self.geometry.kind == STACK else lengths)

    cdef int check_out(self, const Operand* out) except -1:
        if not has_shape(out.array, self.geometry.shape, self.geometry.ndim, -1):
            raise ValueError(f"out has shape {(<object>out.array).shape}, but the result has "
                             f"{self.shape}")
        if out.type != self.type or out.type == OTHER and native_dtype(out) != self.dtype:
            raise ValueError(f"out is {native_dtype(out)}, but the result is {self.dtype}")
        if out.qparams != NULL and (self.qparams is None
                                    or not self.qparams.equals(<QParams>out.qparams)):
            raise ValueError(f"out is on {<object>out.qparams}, but the result is on "
                             f"{self.qparams or 'no grid'}")
        if out.layout != NULL and self.layout is not None and self.layout != <str>out.layout:
            raise ValueError(f"out has layout {<str>out.layout!r}, but the inputs have "
                             f"{self.layout!r}")
        return 0


def row_pitch(array, int axis):
    """The bytes between an array's rows from `axis` on, or None unless they are even runs."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t strides[MAX_DIMS]
    cdef Py_ssize_t pitch = 0
    for position in range(array.ndim):
        shape[position], strides[position] = array.shape[position], array.strides[position]
    is_in_rows = find_pitch(shape, strides, array.ndim, axis, array.dtype.itemsize, &pitch)
    return pitch if is_in_rows else None
