# What the planner and the kernels agree on.
from libc.stdint cimport int64_t, uint8_t


cdef enum:
    MAX_DIMS = 65  # NumPy's 64, and the axis that a conversion is joined along
    IN_ROWS = -1  # in place of strides: contiguous runs, one pitch apart

cdef enum Type:
    INT8, UINT8, INT16, UINT16, FLOAT16, FLOAT32, FLOAT64, OTHER

# docs/arithmetic.md defines these.
cdef enum Formula:
    DIV_EVEN, DIV_AWAY, MUL_EVEN, ZP_FMA_EVEN, AFFINE_AWAY, Q31_DOUBLE, Q8_UP, Q15_UP

cdef enum Route:
    COPY  # the bytes as they are
    TABLE  # 8 bits to 8 bits, through 256 entries
    DIRECT  # decoded to float32, then encoded
    NUMPY  # plain arrays of types that the kernels do not convert

# How to get at memory, which depends on how a job compares with the last-level cache.
cdef enum Access:
    PLAIN
    PREFETCHED  # the inputs and the result fit
    STREAMED  # not even the result fits, so it bypasses the cache

cdef struct Grid:
    float scale  # of a per-axis grid, the largest
    float zero
    int axis  # -1 for a per-tensor grid, which leaves the rest unset
    Py_ssize_t channels
    const float* scales
    const float* zeros

# How one input becomes its part of the result. The grids' axes count as the result's do.
cdef struct Conversion:
    Route route
    Py_ssize_t length  # along the join axis
    Type source_type
    Type target_type
    Formula formula
    bint may_overflow  # a finite value may become infinite
    Grid source
    Grid target
    const uint8_t* table
    bint is_line  # code * slope + intercept gives all 256 entries of the table
    float slope
    float intercept

# Where one input lies. The address is an integer because a memoryview's items hold no pointers.
cdef struct Part:
    Py_ssize_t index  # among the inputs
    size_t source
    Py_ssize_t slot  # bytes from Job.out
    Py_ssize_t offset  # elements before it in a row of the result
    Py_ssize_t run  # elements that it has in each row
    Py_ssize_t pitch
    Py_ssize_t strides_at  # into Job.strides, or IN_ROWS
    Py_ssize_t source_repeat  # consecutive elements that share a channel
    Py_ssize_t target_repeat
    bint swapped

# A join as `rows` rows, with its axes sorted as the result's memory is.
cdef struct Job:
    const Conversion* conversions
    const Py_ssize_t* strides
    bint* overflowed  # set if a finite value became infinite
    size_t out
    Py_ssize_t count  # of parts
    Py_ssize_t rows
    Py_ssize_t row_length
    Py_ssize_t itemsize
    Py_ssize_t pitch
    Py_ssize_t strides_at
    bint is_dense  # whether the result is contiguous and the parts fill all of it
    bint only_copies  # whether every input is contiguous and needs no conversion
    bint has_strides  # whether any array is not in rows
    Access access
    int ndim
    int axis
    Py_ssize_t shape[MAX_DIMS]

# One thread's rectangle of a job.
cdef struct Share:
    Py_ssize_t first_row
    Py_ssize_t end_row
    Py_ssize_t first_column
    Py_ssize_t end_column

# Contiguous elements whose real values `measure_errors` works out.
cdef struct Values:
    const void* data
    Type type
    Grid grid
    Py_ssize_t repeat

cdef struct Errors:
    double max_error
    double max_steps
    double signal
    double noise
    int64_t changed
    int64_t clipped
    int64_t zeroed
    int64_t survived  # results other than zero
    int64_t strayed  # inputs far from the reference
    int64_t first_wrong  # or -1

cdef struct Kernels:
    int lookup_cost
    # Returns the index of an input that holds NaN, or -1.
    Py_ssize_t (*join)(const Job*, const Part*, const Share*) noexcept nogil
    void (*build_table)(Conversion*, uint8_t*) noexcept nogil
    # These return whether every value is finite.
    bint (*widen_range)(const char*, Type, Py_ssize_t, float*, float*) noexcept nogil
    bint (*widen_ranges)(const char*, Type, Py_ssize_t, float*, float*) noexcept nogil
    void (*measure_errors)(const Values*, const Values*, const Values*, Py_ssize_t, Py_ssize_t,
                           double, Errors*) noexcept nogil


cdef inline bint is_code(Type type) noexcept nogil:
    return type <= UINT16


cdef inline bint is_float(Type type) noexcept nogil:
    return FLOAT16 <= type <= FLOAT64


cdef inline int size_of(Type type) noexcept nogil:
    return 1 if type <= UINT8 else 2 if type <= FLOAT16 else 4 if type == FLOAT32 else 8


cdef inline int lowest_code(Type type) noexcept nogil:
    return -128 if type == INT8 else -32768 if type == INT16 else 0


cdef inline int code_count(Type type) noexcept nogil:
    return 256 if type <= UINT8 else 65536


cdef inline int highest_code(Type type) noexcept nogil:
    return lowest_code(type) + code_count(type) - 1


cdef inline double overflow_from(Type type) noexcept nogil:
    """The least magnitude that becomes infinite in a float result, which passes through float32."""
    return 65520 if type == FLOAT16 else 2.0 ** 128 - 2.0 ** 103


cdef inline float scale_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.scale if grid.axis < 0 else grid.scales[channel]


cdef inline float zero_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.zero if grid.axis < 0 else grid.zeros[channel]
