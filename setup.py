"""Builds the Cython modules: the planner once, the kernels once per instruction set."""

import os
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

# isort: split
from distutils.unixccompiler import UnixCCompiler  # setuptools provides it

CHECKED = os.environ.get("QUANT_BOUNDS_CHECKS") == "1"
# Contraction would let the compiler choose how values are rounded. The two that follow it change
# no result; they let plain loops be vectorized.
FLAGS = ["-g0", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"]
# The inlined memset that clears each new object is several times slower than the C library's.
PLANNER_FLAGS = ["-O2", "-fno-builtin-memset", "-fno-plt"]
KERNEL_FLAGS = ["-O1" if CHECKED else "-O3"]  # with sanitizers, -O3 takes minutes
FORCED_INLINE = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
AVX2_FLAGS = ["-mavx2", "-mfma", "-mf16c"]
AVX512_FLAGS = [f"-mavx512{part}" for part in ("f", "bw", "dq", "vl", "vbmi")]
# Each instruction set's architecture, as Apple's compilers call it, and its flags.
INSTRUCTION_SETS = {
    "portable": (None, []),
    "avx2": ("x86_64", AVX2_FLAGS),
    "avx512": ("x86_64", [*AVX2_FLAGS, *AVX512_FLAGS, "-mprefer-vector-width=512"]),
    "neon": ("arm64", []),
}
ARCHITECTURE_MACROS = {"x86_64": "__x86_64__", "arm64": "__aarch64__"}
# The kernels use GCC's vector extensions, which MSVC lacks. On Windows, Zig's Clang builds them.
ZIG_TARGET = {
    "win-amd64": "x86_64-windows-gnu",
    "win-arm64": "aarch64-windows-gnu",
}.get(sysconfig.get_platform())
WINDOWS_PYTHON = os.environ.get("QUANT_WINDOWS_PYTHON")  # its folder, for a cross-build
NUMPY_HEADERS = (
    f"{WINDOWS_PYTHON}/Lib/site-packages/numpy/_core/include"
    if WINDOWS_PYTHON
    else numpy.get_include()
)
SUPPORT = "quant.platform.cython_support"


def extension(source: Path, flags: list[str]) -> Extension:
    return Extension(
        ".".join(source.relative_to("pyx").with_suffix("").parts),
        [str(source)],
        include_dirs=["pyx", NUMPY_HEADERS],
        depends=[str(header) for header in Path("pyx").rglob("*.h")],
        define_macros=[
            ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
            ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
        ],
        extra_compile_args=[*FLAGS, FORCED_INLINE, *flags],
    )


def zig_compiler(target: str) -> UnixCCompiler:
    python = Path(WINDOWS_PYTHON or sys.base_prefix)
    command = [sys.executable, "-m", "ziglang", "cc", "-target", target]
    compiler = UnixCCompiler()
    compiler.set_executables(
        # Python's headers define MS_WIN64 only for MSVC.
        compiler_so=[*command, "-fwrapv", "-DNDEBUG", "-DMS_WIN64"],
        linker_so=[*command, "-shared", "-s", "-O2"],
    )
    compiler.add_include_dir(str(python / "include"))
    compiler.add_library_dir(str(python / "libs"))
    compiler.add_library(f"python{sysconfig.get_config_var('py_version_nodot')}")
    return compiler


class BuildExt(build_ext):
    def build_extensions(self) -> None:
        self.parallel = self.parallel or min(os.cpu_count() or 1, 4)
        if ZIG_TARGET:
            self.compiler = zig_compiler(ZIG_TARGET)
        self.choose_kernels()
        if not ZIG_TARGET and self.has_openmp():
            for module in self.extensions:
                if module.name.startswith("quant.cpu."):
                    module.extra_compile_args.append("-fopenmp")
                    module.extra_link_args.append("-fopenmp")
        else:
            warnings.warn("the compiler has no OpenMP: quant will use one thread", stacklevel=1)
        super().build_extensions()
        for import_library in Path(self.build_lib, "quant").rglob("*.lib"):  # Zig's by-products
            import_library.unlink()

    def choose_kernels(self) -> None:
        """Keep those of the compiler's targets, and give each its flags."""
        targets, modules = self.architectures(), {module.name: module for module in self.extensions}
        for name, (architecture, flags) in INSTRUCTION_SETS.items():
            module, flags = modules[f"quant.kernels.{name}"], [f"-Ipyx/quant/simd/{name}", *flags]
            if architecture and architecture not in targets:
                self.extensions.remove(module)
            elif architecture and len(targets) > 1:
                # A universal binary's other half is never loaded, and is filled with plain C.
                flags = [word for flag in flags for word in (f"-Xarch_{architecture}", flag)]
                flags.append("-Ipyx/quant/simd/portable")
            module.extra_compile_args += flags

    def architectures(self) -> list[str]:
        """Read from the compiler's output, which CC, CFLAGS and ARCHFLAGS all bear on."""
        marks = "".join(
            f'#ifdef {macro}\n"<{name}>"\n#endif\n' for name, macro in ARCHITECTURE_MACROS.items()
        )
        library = self.probe(f'const char *f(void) {{ return ""\n{marks}; }}\n', [])
        return [name for name in ARCHITECTURE_MACROS if f"<{name}>".encode() in library]

    def has_openmp(self) -> bool:
        source = "#include <omp.h>\nint f(void) { return omp_get_max_threads(); }\n"
        try:
            self.probe(source, ["-fopenmp"])
        except (CompileError, LinkError):
            return False
        return True

    def probe(self, source: str, flags: list[str]) -> bytes:
        """The library that `source` builds into, the way that a module does."""
        with tempfile.TemporaryDirectory() as folder:
            probe, library = Path(folder, "probe.c"), Path(folder, "probe.so")
            probe.write_text(source)
            objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags)
            self.compiler.link_shared_object(objects, str(library), extra_postargs=flags)
            return library.read_bytes()


kernels = [Path(f"pyx/quant/kernels/{name}.pyx") for name in INSTRUCTION_SETS]
modules = [extension(path, KERNEL_FLAGS) for path in kernels]
modules += [
    extension(path, PLANNER_FLAGS) for path in sorted({*Path("pyx").rglob("*.pyx")} - {*kernels})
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
