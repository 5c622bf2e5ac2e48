# The kernels, compiled once per instruction set. `inline` is forced in these modules (see
# setup.py), so a constant argument gives a loop specialised for it.
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, NAN, fabs, fabsf, frexp, isfinite, llround, rintf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memmove, memset

from kernels.interface cimport *
from kernels.simd cimport *

include "kernels/elements.pxi"
include "kernels/rounding.pxi"
include "kernels/runs.pxi"
include "kernels/strided.pxi"
include "kernels/convert.pxi"
include "kernels/weave.pxi"
include "kernels/join.pxi"
include "kernels/ranges.pxi"
include "kernels/errors.pxi"

cdef Kernels table = Kernels(
    LOOKUP_COST, join, build_table, widen_range, widen_ranges, measure_errors
)
kernels = PyCapsule_New(&table, "quant.kernels", NULL)
isa = ISA.decode()
