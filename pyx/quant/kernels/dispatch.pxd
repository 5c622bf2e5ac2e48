from quant.kernels.interface cimport Kernels

cdef const Kernels* kernels
