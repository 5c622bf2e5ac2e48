"""The command on whole checkpoints: merging beside `cat`, and fusing beside `torch.cat`.

python benchmarks/command.py [--write]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import publish, size_text, table

ROUNDS = 4
QUANT = f"{sys.executable} -m quant"
CAP = "ulimit -d 524288;"
SHARDS = """
import sys, numpy as np, quant
count, rows = map(int, sys.argv[1:])
rng = np.random.default_rng(0)
codes = rng.normal(0, 30, (256, 4096)).clip(-128, 127).astype("i1")
codes = np.resize(codes, (rows, 4096))
for name, scale in [("a", 0.5), ("b", 0.3)]:
    scales = scale * rng.uniform(1, 1.5, count)
    tensors = {f"{n}.weight": quant.QTensor(codes, scales[n]) for n in range(count)}
    quant.save(f"{name}.safetensors", tensors)
"""
MODEL = """
import sys, ml_dtypes, numpy as np
from safetensors.numpy import save_file
scheme, layers, width = sys.argv[1], *map(int, sys.argv[2:])
rng, state = np.random.default_rng(0), {}
for part, rows in {"q": width, "k": width // 4, "v": width // 4, "o": width}.items():
    groups = width // 128 if scheme == "W4A16" else 1
    one = {"_scale": rng.uniform(1, 2, (rows, groups)).astype(ml_dtypes.bfloat16)}
    if scheme == "W4A16":
        one["_packed"] = rng.integers(-1 << 31, 1 << 31, (rows, width // 8), "i4")
        one["_shape"] = np.int64([rows, width])
    else:
        one[""] = rng.integers(-128, 128, (rows, width), "i1")
    state |= {f"{n}.{part}.weight{end}": x for n in range(layers) for end, x in one.items()}
save_file(state, "m.safetensors", {"format": "pt"})
"""
FUSE_WITH_TORCH = """
import os, torch
from safetensors.torch import load_file, save_file
state = load_file("m.safetensors")
for name in [name for name in state if ".q." in name]:
    parts = [state.pop(name.replace(".q.", f".{part}.")) for part in "qkv"]
    if name.endswith("_shape"):
        fused = torch.tensor([sum(int(part[0]) for part in parts), int(parts[0][1])])
    else:
        fused = torch.cat(parts)
    state[name.replace(".q.", ".qkv.")] = fused
save_file(state, "out.safetensors", {"format": "pt"})
os.fsync(os.open("out.safetensors", os.O_RDWR))  # as quant does
"""


def run(folder: str, line: str) -> float:
    """The seconds that a shell's command line takes."""
    start = time.perf_counter()
    subprocess.run(["bash", "-c", line], cwd=folder, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def script(folder: str, text: str) -> str:
    Path(folder, "script.py").write_text(text)
    return f"{sys.executable} script.py"


def race(folder: str, *lines: str) -> list[float]:
    """Each line's best time. Its runs are consecutive, since one's leftovers slow the next."""

    def afresh(line: str) -> float:
        Path(folder, "out.safetensors").unlink(missing_ok=True)
        os.sync()
        return run(folder, line)

    return [min(afresh(line) for _ in range(ROUNDS)) for line in lines]


def merging(count: int, rows: int) -> list[str]:
    inputs, output = "a.safetensors:'*' b.safetensors:'*'", "out.safetensors:'*'"
    with tempfile.TemporaryDirectory() as folder:
        run(folder, f"{script(folder, SHARDS)} {count} {rows}")
        copying, ours = race(
            folder,
            "cat a.safetensors b.safetensors > out.safetensors; sync",
            f"{CAP} {QUANT} concat {inputs} -o {output}",
        )
        checking = run(folder, f"{CAP} {QUANT} validate {inputs} --result {output}")
    size = size_text(2 * count * rows * 4096)
    times = [f"{ours:.2f} s", f"{copying:.2f} s", f"{ours / copying:.2f}", f"{checking:.2f} s"]
    return [size, f"{count:,}", *times]


def fusing(scheme: str, layers: int, width: int) -> list[str]:
    inputs = " ".join(f"m.safetensors:'*.{part}.weight'" for part in "qkv")
    with tempfile.TemporaryDirectory() as folder:
        run(folder, f"{script(folder, MODEL)} {scheme} {layers} {width}")
        size = size_text(Path(folder, "m.safetensors").stat().st_size)
        ours, theirs = race(
            folder,
            f"{CAP} {QUANT} concat {inputs} --fuse -o out.safetensors:'*.qkv.weight'",
            script(folder, FUSE_WITH_TORCH),
        )
    return [scheme, size, str(layers), f"{ours:.2f} s", f"{theirs:.2f} s", f"{theirs / ours:.1f}x"]


def main() -> None:
    merges = [merging(*size) for size in [(1, 250_000), (100, 2500), (1000, 250), (100, 250)]]
    fusions = [
        fusing(*model) for model in [("W8A8", 30, 1024), ("W8A8", 32, 4096), ("W4A16", 32, 4096)]
    ]
    help_time = min(run(".", f"{QUANT} --help") for _ in range(5))
    merge_header = [
        "shards",
        "joins",
        "`quant concat`",
        "`cat`, `sync`",
        "time ratio",
        "`validate`",
    ]
    fuse_header = ["scheme", "file", "joins", "`quant concat --fuse`", "with PyTorch", "speed-up"]
    parts = [
        "Merging two int8 shards with different scales, under `ulimit -d 524288`:",
        table(merge_header, merges),
        "Fusing q, k and v, beside a script with `safetensors.torch`, `torch.cat` and `fsync`:",
        table(fuse_header, fusions),
        f"Each time includes starting Python; `quant --help` takes {help_time:.2f} s.",
    ]
    publish("command", "\n\n".join(parts))


if __name__ == "__main__":
    main()
