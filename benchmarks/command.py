"""`quant concat` on 1 GB, beside loading, saving and syncing those bytes with the format's library.

python benchmarks/command.py [--write]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import publish, table

CREATE = """
import sys, numpy as np, quant
for name, scale in [("a", 0.5), ("b", 0.3)]:
    quant.save(name + sys.argv[1], {name: quant.QTensor(np.ones((500_000, 1000), "i1"), scale)})
"""
BASELINES = {
    ".safetensors": "from safetensors.numpy import load_file, save_file; "
    "save_file(load_file('a.safetensors') | load_file('b.safetensors'), 'out.safetensors')",
    ".npz": "import numpy as np; "
    "np.savez('out.npz', a=np.load('a.npz')['a'], b=np.load('b.npz')['b'])",
}
SYNC = "; import glob, os; os.fsync(os.open(*glob.glob('out.*'), os.O_RDWR))"  # as quant does


def run(folder: str, *arguments: str) -> tuple[float, float]:
    """Seconds and peak megabytes of a Python process."""
    for stale in Path(folder).glob("out.*"):
        stale.unlink()
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    rows = []
    for suffix, baseline in BASELINES.items():
        with tempfile.TemporaryDirectory() as folder:
            run(folder, "-c", CREATE, suffix)
            join = [
                "-m",
                "quant",
                "concat",
                f"a{suffix}",
                f"b{suffix}",
                "-o",
                f"out{suffix}",
                "--axis",
                "1",
            ]
            rounds = [(run(folder, *join), run(folder, "-c", baseline + SYNC)) for _ in range(5)]
            (ours, peak), (theirs, _) = map(min, zip(*rounds, strict=True))
            rows.append(
                [
                    suffix,
                    f"{ours:.2f} s",
                    f"{theirs:.2f} s",
                    f"{ours / theirs:.2f}",
                    f"{peak:,.0f} MB",
                ]
            )
            help_time = min(run(folder, "-m", "quant", "--help")[0] for _ in range(5))
    header = ["format", "`quant concat`", "load, save and sync", "time ratio", "peak memory"]
    publish("command", f"{table(header, rows)}\n\n`quant --help` takes {help_time:.2f} s.")


if __name__ == "__main__":
    main()
