cimport numpy as cnp

from quant.core.grid cimport QParams
from quant.kernels.types cimport Type


# How a grid is laid over a range.
cdef enum Fit:
    HOLDS_ZERO, SYMMETRIC, OFFSET

cdef struct Choice:
    float scale
    float zero
    float offset

cdef Choice cover(double low, double high, Type type, Fit fit) except *
cdef cnp.ndarray finite_range(object tensor, int axis, tuple block, Fit fit, Py_ssize_t index)
cdef cnp.ndarray new_parameters(Py_ssize_t channels)
cdef QParams grid_for_values(object data, Type type, int axis, tuple block, Fit fit)


cdef inline void set_channel(cnp.ndarray parameters, Py_ssize_t channel, Choice choice) noexcept:
    cdef float* scale = <float*>cnp.PyArray_DATA(parameters) + channel
    cdef Py_ssize_t channels = cnp.PyArray_DIM(parameters, 1)
    scale[0], scale[channels], scale[2 * channels] = choice.scale, choice.zero, choice.offset
