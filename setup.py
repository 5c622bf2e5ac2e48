"""Builds the Cython modules: the planner once, the kernels once per instruction set."""

import os
import sysconfig
import tempfile
import warnings
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# Contraction would let the compiler choose how values are rounded. The two that follow it change
# no result; they let plain loops be vectorized.
FLAGS = ["-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# The inlined memset that clears each new object is several times slower than the C library's.
PLANNER_FLAGS = ["-O2", "-fno-builtin-memset", "-fno-plt"]
KERNEL_FLAGS = ["-O3", "-DCYTHON_INLINE=inline __attribute__((always_inline))"]
AVX2_FLAGS = ["-mavx2", "-mfma", "-mf16c"]
AVX512_FLAGS = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi")]
SUPPORT = "quant.platform.cython_support"
CHECKED = os.environ.get("QUANT_BOUNDS_CHECKS") == "1"


def instruction_sets() -> dict[str, list[str]]:
    """The target's instruction sets, with their compiler flags."""
    platform = sysconfig.get_platform()
    if platform.endswith("x86_64"):
        avx512 = [*AVX2_FLAGS, *AVX512_FLAGS, "-mprefer-vector-width=512"]
        return {"portable": [], "avx2": AVX2_FLAGS, "avx512": avx512}
    if platform.endswith(("aarch64", "arm64")):
        return {"portable": [], "neon": []}
    return {"portable": []}


def extension(source: Path, flags: list[str]) -> Extension:
    return Extension(
        ".".join(source.relative_to("pyx").with_suffix("").parts),
        [str(source)],
        include_dirs=[f"pyx/quant/simd/{source.stem}", "pyx", numpy.get_include()],
        depends=[str(header) for header in Path("pyx").rglob("*.h")],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=[*FLAGS, *flags],
    )


class BuildExt(build_ext):
    def build_extensions(self) -> None:
        self.parallel = self.parallel or min(os.cpu_count() or 1, 4)
        if self.has_openmp():
            for module in self.extensions:
                if module.name.startswith("quant.cpu."):
                    module.extra_compile_args.append("-fopenmp")
                    module.extra_link_args.append("-fopenmp")
        else:
            warnings.warn("the compiler has no OpenMP: quant will use one thread", stacklevel=1)
        super().build_extensions()

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint f(void) { return omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                # As a module is linked: an executable would not be given LDFLAGS.
                self.compiler.link_shared_object(objects, "f", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True


kernels = {
    Path(f"pyx/quant/kernels/{path.parent.name}.pyx") for path in Path("pyx").rglob("simd.h")
}
modules = [
    extension(Path(f"pyx/quant/kernels/{name}.pyx"), [*KERNEL_FLAGS, *flags])
    for name, flags in instruction_sets().items()
]
modules += [
    extension(path, PLANNER_FLAGS) for path in sorted({*Path("pyx").rglob("*.pyx")} - kernels)
]
# Cython's own support code, memoryviews above all, is compiled once and not into each module.
modules.append(Extension(SUPPORT, [], extra_compile_args=[*FLAGS, *PLANNER_FLAGS]))
setup(
    cmdclass={"build_ext": BuildExt},
    ext_modules=cythonize(
        modules,
        include_path=["pyx"],
        shared_utility_qualified_name=SUPPORT,
        build_dir="build/cython-checked" if CHECKED else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
)
