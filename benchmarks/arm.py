"""Estimated cycles per byte of the NEON kernels' inner loops, from llvm-mca's models.

It needs a built checkout, aarch64-linux-gnu-gcc, and llvm-mca 17 or later on PATH.

python benchmarks/arm.py [--write]
"""

import re
import subprocess
import sysconfig
from pathlib import Path

from measuring import publish, table

ROOT = Path(__file__).parent.parent
CORES = {"Cortex-A55": "cortex-a55", "Cortex-A76": "cortex-a76", "Neoverse N1": "neoverse-n1"}
# The function that holds each loop, a pattern that it has, and one that it lacks.
LOOPS = {
    "copy": ("move_runs", r"stp", r"ldrb|ldrh|beq"),
    "line: four shuffles": ("map_runs", r"ushr", r"bsl|bit|bif"),
    "line with clipped ends": ("map_runs", r"bsl|bit|bif", r"\.16b - "),
    "table: `tbl` on 64 bytes": ("map_runs", r"\.16b - ", r"ushr"),
    "zip of three planes": ("zip_strands|join", r"zip1\tv\d+\.16b(.|\n)*tbl", r"\.8h"),
    "int8 to float32": ("decode", r"sxtl(.|\n)*scvtf", r"and\t"),
}
COMPILE = (
    "aarch64-linux-gnu-gcc -S -o - -O3 -fwrapv -DNDEBUG -fPIC -ffp-contract=off -fno-math-errno "
    "-fno-trapping-math -Ipyx -Ipyx/quant/simd/neon build/cython/pyx/quant/kernels/neon.c"
)
ITERATIONS = 100


def output_of(command: list[str], text: str = "") -> str:
    return subprocess.check_output(command, input=text, text=True, cwd=ROOT)


def loops_in(assembly: str, functions: str) -> list[str]:
    """The blocks that branch back to their own label."""
    bodies = re.findall(
        rf"^__pyx_f_\w*neon_(?:{functions})(?:\.\S*)?:\n(.*?)\.cfi_endproc", assembly, re.M | re.S
    )
    loop = r"^(\.L\d+):\n((?:\t.*\n)*?\tb\w+\t\1\n)"
    return [match[0] for body in bodies for match in re.finditer(loop, body, re.M)]


def bytes_stored(loop: str) -> int:
    stores = re.findall(r"\tst([rp])\t([qx])(?!.*\[sp)", loop)
    return sum({"r": 1, "p": 2}[kind] * {"x": 8, "q": 16}[register] for kind, register in stores)


def cycles_per_byte(loop: str, core: str) -> float:
    command = ["llvm-mca", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    cycles = re.findall(r"Total Cycles: +(\d+)", output_of(command, loop))
    return int(cycles[0]) / ITERATIONS / bytes_stored(loop)


def main() -> None:
    forced = "-DCYTHON_INLINE=inline __attribute__((always_inline))"
    assembly = output_of([*COMPILE.split(), forced, f"-I{sysconfig.get_path('include')}"])
    rows = []
    for name, (functions, has, lacks) in LOOPS.items():
        found = [
            loop
            for loop in loops_in(assembly, functions)
            if re.search(has, loop) and not re.search(lacks, loop) and bytes_stored(loop)
        ]
        # Long runs take two vectors at a time.
        loop = min(found, key=lambda loop: (abs(bytes_stored(loop) - 32), len(loop)))
        rows.append([name, *(f"{cycles_per_byte(loop, core):.2f}" for core in CORES.values())])
    publish("arm", table(["cycles per byte written", *CORES], rows))


if __name__ == "__main__":
    main()
