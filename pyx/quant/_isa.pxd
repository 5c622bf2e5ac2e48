from kernels.interface cimport Kernels

cdef const Kernels* kernels
