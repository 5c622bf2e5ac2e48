"""Threads, forks, memory and imports, each in a process of its own."""

import os
import platform
import shutil
import subprocess
import sys
import textwrap

import pytest

import quant
from quant.cpu import threads
from quant.kernels import dispatch
from quant.platform import host

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
LARGE_JOIN = """
def large_join(_=None):
    import hashlib, numpy as np, quant
    codes = np.arange(1 << 23).astype(np.int8)
    joined = quant.concat([quant.QTensor(codes, 0.3), quant.QTensor(codes, 0.5)])
    return hashlib.sha1(joined.data).hexdigest(), quant.get_num_threads()

def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
"""


def run(script, **variables):
    """The script's printed words."""
    environment = {**os.environ, **variables}
    command = [sys.executable, "-c", LARGE_JOIN + textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_build_has_openmp_unless_that_was_waived():
    expected = os.environ.get("QUANT_TEST_OPENMP")
    if expected is None:
        pytest.skip("QUANT_TEST_OPENMP does not say which build this should be")
    assert quant.runtime_info()["openmp"] == (expected == "1")


def test_importing_loads_only_numpy():
    script = """
        import sys
        before = set(sys.modules)
        import quant
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*loaded - sys.stdlib_module_names - {"_missing_stdlib_info"})  # 3.15 omits its own
    """
    assert {name for name in run(script) if "cy" not in name} == {"numpy", "quant"}


def test_only_kernels_that_were_built_are_offered():
    hide = [f"quant.kernels.{name}" for name in dispatch.AVAILABLE[:-1]]
    script = f"""
        import sys
        sys.modules.update(dict.fromkeys({hide}))
        import quant
        print(*quant.runtime_info()["available_isas"], large_join()[0])
    """
    assert run(script) == ["portable", run("print(large_join()[0])")[0]]


def test_the_instruction_set_can_be_chosen():
    assert run("import quant; print(quant.runtime_info()['isa'])", QUANT_ISA="portable") == [
        "portable"
    ]
    with pytest.raises(AssertionError, match=r"QUANT_ISA is 'mmx'.*portable"):
        run("import quant", QUANT_ISA="mmx")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_pool_finishes_with_the_same_bytes():
    script = """
        import multiprocessing
        digest, _ = large_join()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(large_join, range(2)) == [(digest, 1)] * 2)
    """
    assert run(script) == ["True"]


@linux
def test_pytorch_in_either_order_and_across_a_fork():
    pytest.importorskip("torch")
    use_torch = "import torch; torch.ones(1 << 22).add_(1)\n"
    in_child = (
        "import multiprocessing as m; print(*m.get_context('fork').Pool(1).apply(large_join))"
    )
    digest, _ = run(f"print(*large_join())\n{use_torch}large_join()")
    assert run(f"{use_torch}print(*large_join())")[0] == digest
    assert run(use_torch + in_child) == [digest, "1"]


@linux
def test_limits_on_threads_are_respected():
    show = "print(quant.get_num_threads())"
    assert run(f"import quant; {show}", OMP_NUM_THREADS="1") == ["1"]
    pin = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert run(f"import os, quant; {pin}; {show}") == ["1"]
    with pytest.importorskip("threadpoolctl").threadpool_limits(1):
        assert quant.get_num_threads() == 1
    with pytest.raises(ValueError, match="at least 1"):
        quant.set_num_threads(0)


def test_stalls_rest_the_workers_ever_longer_and_gains_bring_them_back():
    stall, waking, gain = -4_000_000, -100_000, 5000  # nanoseconds
    threads.rest_after(10**9)
    rests = [threads.rest_after(stall) for _ in range(7)]
    assert 0 < rests[0] < 20_000_000 and rests == sorted(set(rests)) and rests[-1] > 10**9
    assert not any(map(threads.rest_after, [waking, *[gain] * 1000]))
    assert threads.rest_after(stall) == rests[0]
    threads.rest_after(10**9)


def test_a_one_cpu_quota_gives_one_thread(monkeypatch):
    monkeypatch.setattr(host, "cpu_quota", lambda: 1)
    assert quant.get_num_threads() == 1


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/a/b", {"a/cpu.max": "250000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:cpu,cpuacct:/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "5", "cpu,cpuacct/cpu.cfs_period_us": "9"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, None),
    ],
)
def test_cgroup_quotas(tmp_path, cgroup, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host.cpu_quota(tmp_path) == expected


@linux
@pytest.mark.parametrize(
    "second", ["quant.QTensor(codes, 0.3)", "np.ones(codes.shape[::-1], 'f2').T"]
)
def test_joining_and_validating_need_no_large_temporary(second):
    script = f"""
        import numpy as np, quant
        codes = np.full((1 << 13, 1 << 14), 7, np.int8)
        tensors = [quant.QTensor(codes, 0.5), {second}]
        before = peak()
        result = quant.concat(tensors, 1, dtype="int8")
        report = quant.validate(tensors, result, 1)
        print(report.first_wrong, result.nbytes >> 20, (peak() - before - result.nbytes) >> 20)
    """
    first_wrong, megabytes, extra = run(script)
    assert (first_wrong, megabytes) == ("None", "256") and int(extra) < 64


@linux
def test_a_million_calls_do_not_grow_the_process():
    script = """
        import numpy as np, quant
        a, b = (quant.QTensor(np.ones((20, 20), np.int8), scale) for scale in (0.5, 0.3))
        bad, plan = np.full((20, 20), np.nan, np.float32), quant.plan_concat([a, b])
        calls = [
            lambda: quant.concat([a, b]),
            lambda: quant.stack([a, b] * 3, qparams="keep"),
            lambda: quant.concat([a.data.T, np.ones((1, 20), int)]),
            lambda: plan([a, b]),
            lambda: quant.plan_stack([a]),
            lambda: quant.quantize(a.dequantize()),
            lambda: quant.concat([a, b, a, b, a, None]),
            lambda: quant.concat([a, bad], qparams=a.qparams),
            lambda: quant.concat([a, b], out=a),
            lambda: plan([b, a]),
        ]
        for rounds in (1000, 100_000):
            for call in calls * 10:
                for _ in range(rounds // 10):
                    try:
                        call()
                    except (TypeError, ValueError):
                        pass
            print(peak() >> 10)
    """
    warm, final = map(int, run(script))
    assert final - warm < 1024


@linux
def test_a_result_beyond_four_gigabytes():
    if os.sysconf("SC_AVPHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 6 << 30:
        pytest.skip("needs 6 GB of free memory")
    script = """
        import numpy as np, quant
        block, last = np.ones((1 << 16, 1 << 10), np.int8), np.int8([[2, 4]] * (1 << 16))
        tensors = [quant.QTensor(block, 1)] * 65 + [quant.QTensor(last, 0.5)]
        result = quant.concat(tensors, 1).data
        print(result.size > 1 << 32, *result[-1, -3:], (result[:, -1] == 2).all())
    """
    assert run(script) == ["True", "1", "1", "2", "True"]


@linux
@pytest.mark.parametrize("imports", ["torch, quant", "quant, torch"])
def test_pytorch_runs_in_a_child_forked_after_a_large_join(imports):
    pytest.importorskip("torch")
    script = f"""
        import os, signal, {imports}
        digest, threads = large_join()
        if os.fork() == 0:
            signal.alarm(30)
            torch.ones(1 << 22).add_(1)
            os._exit(0)
        print(os.wait()[1], large_join() == (digest, threads))
    """
    assert run(script) == ["0", "True"]


@linux
@pytest.mark.parametrize("variables", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}])
def test_bound_threads_are_all_used(variables):
    show = "import quant; print(quant.get_num_threads())"
    assert run(show, **variables) == run(show)
    assert run(show, OMP_PLACES=f"{{{min(os.sched_getaffinity(0))}}}") == ["1"]


@linux
def test_a_freed_result_gives_its_memory_back():
    script = """
        import resource, numpy as np, quant
        quant.set_num_threads(1)
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 1_400_000_000, -1))
        for count in (20, 21, 22, 100):
            quant.concat([np.zeros(10**7, np.int8)] * count)
        print(np.empty(10**9, np.int8).size)
    """
    assert run(script) == [str(10**9)]


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="emulates an x86 CPU"
)
@pytest.mark.parametrize("missing", ["", ",-f16c", ",-fma"])
def test_kernels_need_every_feature_that_they_were_compiled_for(missing):
    # The module is loaded alone, as NumPy's own libraries may need the missing feature.
    script = f"""
        import importlib.util, sys, types
        sys.modules["quant"] = types.ModuleType("quant")
        sys.modules["quant"].__path__ = {list(quant.__path__)!r}
        print(importlib.import_module({dispatch.__name__!r}).AVAILABLE[0])
    """
    command = ["qemu-x86_64", "-cpu", f"Haswell{missing}", sys.executable, "-c"]
    done = subprocess.run([*command, textwrap.dedent(script)], capture_output=True, text=True)
    assert done.stdout.split() == ["portable" if missing else "avx2"], done.stderr
