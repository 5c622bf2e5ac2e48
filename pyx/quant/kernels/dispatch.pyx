"""Which instruction set's kernels run."""
import importlib.util
import os

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef extern from "quant/platform/cpu.h":
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    bint cpu_has_neon()

# Those that the CPU runs and that were built, the fastest first.
AVAILABLE = tuple([name for name, runs in [
    ("avx512", cpu_has_avx512()),
    ("avx2", cpu_has_avx2()),
    ("neon", cpu_has_neon()),
    ("portable", True),
] if runs and importlib.util.find_spec(f"quant.kernels.{name}")])

cdef object module


def use(name):
    global kernels, module
    if name not in AVAILABLE:
        raise ValueError(
            f"QUANT_ISA is {name!r}, but this CPU and build have only {', '.join(AVAILABLE)}")
    module = importlib.import_module(f"quant.kernels.{name}")
    kernels = <const Kernels*>PyCapsule_GetPointer(module.kernels, "quant.kernels")


def current():
    """The name that the kernels in use give themselves."""
    return module.isa


use(os.environ.get("QUANT_ISA", "").strip().lower() or AVAILABLE[0])
