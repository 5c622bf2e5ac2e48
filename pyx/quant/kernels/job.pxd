# What the planner and the kernels agree on.
from libc.stdint cimport uint8_t

from quant.kernels.granularity cimport MAX_DIMS, Grid
from quant.kernels.types cimport Type


cdef enum:
    TABLE_SIZE = 256
    IN_ROWS = -1  # in place of strides: contiguous runs, one pitch apart

# docs/arithmetic.md defines these.
cdef enum Formula:
    DIV_EVEN, DIV_AWAY, MUL_EVEN, ZP_FMA_EVEN, AFFINE_AWAY, Q31_DOUBLE, Q8_UP, Q15_UP

cdef enum Method:
    COPY  # the bytes as they are
    TABLE  # 8 bits to 8 bits, through 256 entries
    DIRECT  # decoded to float32, then encoded
    NUMPY  # plain arrays of types that the kernels do not convert

# What a job notes as it runs: the routes that it takes, and a value that overflowed.
cdef enum Event:
    END_TO_END, TILES, WEAVE, ZIP, THROUGH_CACHE, LOOKUP, LINE, STREAM, GATHER, THREADED
    OVERFLOWED, EVENTS

# How to get at memory, which depends on how a job compares with the last-level cache.
cdef enum Access:
    PLAIN
    PREFETCHED  # the inputs and the result about fit
    STREAMED  # they do not, so the result bypasses the cache

# How bytes are changed on their way. table.pxi explains the lines.
cdef enum Mapping:
    UNCHANGED, THROUGH_TABLE, ALONG_LINE, ALONG_CLIPPED_LINE

cdef struct Table:
    uint8_t entries[TABLE_SIZE]
    uint8_t rows[16]
    uint8_t columns[16]
    uint8_t row_carries[16]
    uint8_t column_carries[16]
    uint8_t flip  # makes a code a signed byte
    uint8_t first, last  # of those, the ends of the line
    Mapping mapping

# How one input becomes its part of the result.
cdef struct Conversion:
    Method method
    Py_ssize_t length  # along the join axis
    Py_ssize_t start  # of its slot, on that axis
    Type source_type
    Type target_type
    Formula formula
    bint may_overflow  # a finite value may become infinite
    Grid source
    Grid target
    const Table* table

# Where one input lies. The address is an integer because a memoryview's items hold no pointers.
cdef struct Part:
    Py_ssize_t index  # among the inputs
    size_t source
    Py_ssize_t slot  # bytes from Job.out
    Py_ssize_t offset  # elements before it in a row of the result
    Py_ssize_t run  # elements that it has in each row
    Py_ssize_t pitch
    Py_ssize_t strides_at  # into Job.strides, or IN_ROWS
    bint swapped

# A join as `rows` rows, with its axes sorted as the result's memory is.
cdef struct Job:
    const Conversion* conversions
    const Py_ssize_t* strides
    uint8_t* events  # whether each Event happened
    size_t out
    Py_ssize_t count  # of parts
    Py_ssize_t rows
    Py_ssize_t row_length
    Py_ssize_t itemsize
    Py_ssize_t pitch
    Py_ssize_t strides_at
    bint is_dense  # whether the result is contiguous and holds no input, and the parts fill it
    bint only_copies  # whether every input is contiguous and needs no conversion
    bint has_strides  # whether any array is not in rows
    Access access
    int ndim
    int axis
    Py_ssize_t shape[MAX_DIMS]
    # For each of these axes, that of the result and of the inputs, or -1 for none.
    int result_axes[MAX_DIMS]
    int input_axes[MAX_DIMS]

# One thread's rectangle of a job.
cdef struct Share:
    Py_ssize_t first_row
    Py_ssize_t end_row
    Py_ssize_t first_column
    Py_ssize_t end_column


cdef inline void note(const Job* job, int event) noexcept nogil:
    if not job.events[event]:  # threads share the line, so it is written once
        job.events[event] = True
