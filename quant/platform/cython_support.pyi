# Cython's own support code.
