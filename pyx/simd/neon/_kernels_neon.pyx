include "kernels/kernels.pxi"
