# The kernels, compiled once per instruction set. `inline` is forced (see setup.py), so a
# constant argument gives a loop specialised for it.
from cpython.pycapsule cimport PyCapsule_New
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, NAN, fabs, fabsf, frexp, llround, rintf
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcmp, memcpy, memmove, memset

from quant.kernels.flat cimport Flat, stored
from quant.kernels.granularity cimport *
from quant.kernels.interface cimport Errors, Kernels
from quant.kernels.job cimport *
from quant.kernels.tuning cimport *
from quant.kernels.types cimport *
from quant.simd.vectors cimport *

include "elements.pxi"
include "rounding.pxi"
include "spread.pxi"
include "codec.pxi"
include "usual.pxi"
include "table.pxi"
include "runs.pxi"
include "strided.pxi"
include "convert.pxi"
include "tiles.pxi"
include "strands.pxi"
include "weave.pxi"
include "zip.pxi"
include "routes.pxi"
include "ranges.pxi"
include "errors.pxi"

cdef Kernels interface = Kernels(LOOKUP_COST, join, build_table, widen, measure_errors)
kernels = PyCapsule_New(&interface, "quant.kernels", NULL)
isa = ISA.decode()
