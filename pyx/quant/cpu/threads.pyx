"""How many threads a job gets. docs/architecture.md explains the policy.

The state below is touched only with the GIL held.
"""
import ctypes
import operator

from quant.platform import host

from quant.kernels.tuning cimport *
from quant.platform.clock cimport now


cdef extern from "quant/platform/openmp.h":
    bint HAS_OPENMP
    int omp_get_max_threads()
    int omp_get_proc_bind()
    int omp_get_num_places()
    int omp_get_place_num_procs(int place)

cdef enum:  # OpenMP's own numbers
    BIND_TO_PRIMARY = 2
    PAUSE_SOFT = 1

OPENMP = bool(HAS_OPENMP)

cdef bint forked = host.is_forked_child(), in_use = False, eager = False
cdef int requested = 0, cpus = 1
cdef int64_t last_region = 0, last_job = 0, streak = 0, rest_until = 0
cdef int64_t credit = FULL_CREDIT, penalty = FIRST_PENALTY


cdef int limit() noexcept:
    if forked or not HAS_OPENMP:
        return 1
    return min(requested or min(omp_get_max_threads(), cpus), MAX_THREADS)


cdef int count_cpus() except -1:
    global cpus
    # Where OpenMP binds threads, it has pinned this one, whose affinity then says nothing.
    cdef int place, binding = omp_get_proc_bind(), bound = 0
    for place in range(omp_get_num_places() if binding else 0):
        bound += omp_get_place_num_procs(place) if binding != BIND_TO_PRIMARY or place == 0 else 0
    cpus = host.usable_cpus(bound)
    return 0


cdef int assemble(Team* team, Py_ssize_t cost) except -1:
    """Set the size of the team for a job. Call `dismiss` when the job is done."""
    global in_use, streak
    cdef int64_t time = now()
    team.size, team.started = 1, time
    if time - last_job > STREAK_GAP:
        streak = 0
    if in_use or cost < TEAM_COST or time < rest_until and not eager:
        return 0
    if time - last_region > AWAKE_FOR:
        if cost < WAKING_COST and streak < WAKING_STREAK and not eager:
            return 0
        streak = 0
        count_cpus()
    team.size = min(limit(), cost // COST_PER_THREAD)
    in_use = team.size > 1
    return 0


cdef void dismiss(const Team* team) noexcept:
    """Account for a finished job, and rest the workers if they have been costing time."""
    global in_use, last_job, last_region, streak, rest_until
    last_job = now()
    cdef int64_t elapsed = last_job - team.started, total = 0, quickest = elapsed
    cdef int member
    if team.size == 1:
        streak += elapsed
        return
    in_use, last_region = False, last_job
    for member in range(team.size):
        total += team.worked[member]
        quickest = min(quickest, team.worked[member])
    # A member that lost its core reports too much work, so the serial time is capped.
    rest_until = last_job + rest_after(min(total, 4 * team.size * quickest) - elapsed)


cpdef int64_t rest_after(int64_t gain) noexcept:
    """Book the nanoseconds that a region gained over one thread; return those to stay serial."""
    global credit, penalty
    cdef int64_t rest = 0
    # Members share the memory bus, so their times overstate a gain.
    credit += gain // 4 if gain > 0 else max(gain, -LONGEST_STALL)
    if credit >= FULL_CREDIT:
        credit, penalty = FULL_CREDIT, FIRST_PENALTY
    elif credit < 0:
        rest = min((FRESH_CREDIT - credit) * penalty, LONGEST_REST)
        credit, penalty = FRESH_CREDIT, min(2 * penalty, LAST_PENALTY)
    return rest


def get_num_threads():
    """The most threads that a call may use."""
    count_cpus()
    return limit()


def set_num_threads(n):
    """Use at most `n` threads, whatever the environment says. None restores the default."""
    global requested
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"the number of threads is {n}; it must be at least 1")
    requested = min(n or 0, MAX_THREADS)


def set_eager(bint value):
    """Use threads for every job that is large enough, so that tests reach them reliably."""
    global eager
    eager = value


def _stay_serial():
    global forked
    forked = True


def _dismiss_workers():
    if not last_region or forked:
        return
    # Our regions run on the process's global OpenMP runtime, such as PyTorch's, if there was one
    # at import, and else on the one that we link, which a wheel bundles under another name.
    for library in (None, __file__):
        # Looked up late, as another library's runtime may be too old to have it.
        pause = getattr(ctypes.CDLL(library), "omp_pause_resource_all", None)
        if pause is not None:
            pause(PAUSE_SOFT)


# OpenMP's workers do not survive a fork, and a region in the child, ours or another library's,
# would wait for them for ever.
host.at_fork(before=_dismiss_workers, after_in_child=_stay_serial)
