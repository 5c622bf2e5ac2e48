# The sizes and times at which one way of working overtakes another. None changes a result.

cdef enum:  # Bytes, unless the name says otherwise.
    # Tiles
    TILE = 16384  # of the result, which stay in the cache while each input adds its runs
    # With many inputs a tile grows, until each adds enough rows or bytes to repay the call or,
    # in a job too large for the caches, the wait for memory.
    VISITED_ROWS = 256
    NEAR_VISIT = 8192
    FAR_VISIT = 65536
    FAR_JOB = 8 << 20
    STAGED = 8192  # gathered or converted at once in scratch memory
    LONG_RUN = 1024  # such a run is converted straight into its slot
    # Runs
    ALIGNED_VECTORS = 8  # from here on, aligning the stores pays
    TABULATED = 512  # where look-ups are slow, a shorter input does not repay its table
    FEW_BYTES = 64  # so few are looked up one by one
    MASKED_ROWS = 64  # more and shorter runs than these two are quicker through scratch memory
    MASKED_RUN = 8
    MAPPED = 4096
    PICKED_RUNS = 128  # fewer do not repay building a shuffle
    TRANSPOSED_SIDE = 64  # a cache line
    # The weave and the zip
    WOVEN_ROWS = 256  # fewer do not repay the planning
    WOVEN_TILE = 16384
    ZIPPED_ROWS = 32
    ZIPPED_WIDTH = 64  # of each row at once: a cache line
    FEWEST_MOVES = 3  # per vector; with fewer, moving run by run is faster
    FUSED_PICKS = 2  # with more per column, mapping each load costs more than staging
    # Conversions and scans, in elements
    CHUNK = 1024  # in float32 at once
    LONG_CHUNK = 16384  # where no scratch memory is needed
    LONG_CHANNEL = 512  # a chunk stops at the end of a channel this long
    SPAN = 256  # compared at once
    SHORT_CHANNEL = 128  # shorter stretches of one channel are scanned side by side
    NARROWEST_ROW = 256
    WIDEST_ROW = 1 << 14
    # Memory
    PREFETCHED_SIZE = 256 << 10  # a smaller job is likely to be in a core's own cache
    PREFETCH_DISTANCE = 2048
    STRING_RUN = 8192  # this repays starting the CPU's own copy
    STREAMED_EIGHTHS = 5  # of the last-level cache; a larger result and its inputs evict each other
    STREAMED_RUN = 4096
    BUFFERED = 256 << 10  # this fits a second-level cache
    ALIGNED_SIZE = 1 << 10  # NumPy has a quick cache of its own for smaller arrays
    POOL_BUFFERS = 8  # fresh memory can cost more than the join that fills it
    POOL_BYTES = 256 << 20
    # Costs: a plain copy of so many bytes would take about as long
    RUN_COST = 24
    DIRECT_COST = 6  # per element, as are the next three
    LINE_COST = 3
    STRIDED_COST = 4
    TALLY_COST = 32
    COST_PER_THREAD = 128 << 10
    TEAM_COST = 2 * COST_PER_THREAD  # a cheaper job keeps the GIL and needs no Team
    WAKING_COST = 12 << 20  # a job this large repays waking the workers
    # Threads, in nanoseconds
    AWAKE_FOR = 1_000_000  # OpenMP's workers spin at least this long after a region
    STREAK_GAP = 200_000  # calls closer than this form a streak
    WAKING_STREAK = 1_000_000  # this much work in one streak also repays waking them
    FULL_CREDIT = 1_000_000
    FRESH_CREDIT = 250_000  # after a rest; it must cover waking the workers
    LONGEST_STALL = 8_000_000  # a longer wait is for page faults or a disk, not for a core
    LONGEST_REST = 2_000_000_000
    FIRST_PENALTY = 4  # times the loss
    LAST_PENALTY = 256
