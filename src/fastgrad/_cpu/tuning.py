"""Where one algorithm hands over to another. For selection, that is where their times cross.

Plans remember what they read here: call `runtime.forget_plans` after a change.
"""

# Threads, by the bytes that a call touches. Selection counts each byte SELECT_WORK times.
PARALLEL_WORK = 2**18
SLOW_LAUNCH_WORK = 2**21  # the same on the workqueue layer, where a launch takes 50 µs
PIECE_WORK = 2**16
PIECES_PER_THREAD = 16
SELECT_WORK = 4

# Threads on a busy machine, in seconds
MOST_SAVINGS = 0.01  # enough for the odd stall of a quiet machine
REST_PER_STALL = 30
LONGEST_REST = 2.0
FASTEST_WORK = 2**35  # bytes a second, which one thread seldom exceeds

# Copies
TILE_BYTES = 2**15
LEAST_TILE_BYTES = 2**10  # smaller ones cost more to find than to copy twice
STREAM_BYTES = 2**23  # a result this large goes past the caches,
STREAM_GRIDS_BYTES = 2**25  # and so do grids that together outgrow a common last-level cache
SHORT_RUN_BYTES = 256  # a broadcast with shorter runs is built once, then repeated
PATTERN_BYTES = 2**14
OVERLAY_BYTES = 2**18  # from here on, a window is written while its tile is in cache

# Gathers and scatters
CACHED_BYTES = 2**18  # a strip of columns this large stays in a core's own cache
FAR_BYTES = 2**20  # single elements picked from this much memory are prefetched
PREFETCHED_RUN = 64
NARROW_WIDTH = 8  # dense blocks of up to so many elements get a loop of their own,
NARROW_COUNT = 2**16  # in a job of so many elements
STRIP_BYTES = 128
STAGE_BYTES = 2**21
BLOCK_STRIP_BYTES = 2**12
SHARING_THREADS = 4  # with fewer, numbering costs as much as adding narrow blocks that are cached,
SHARED_REACH = 2**23  # or single elements within so many bytes
SHARED_WORK = 2**21  # from here on, sharing destinations is worth a pass to number them
OVERWRITE_BLOCK_BYTES = 64  # from here on, plain writes go in the order of their destinations
SEGMENTS_BLOCK_BYTES = 128  # and from here on reductions do,
SEGMENTS_BYTES = 2**24  # into a result this large,
WIDE_BLOCK_BYTES = 2**15  # unless blocks are so wide that threads had better share their columns
SEGMENTS_TILE_BYTES = 2**14

# Sums
SUM_COLUMNS = 2**11
SUM_PART = 2**17  # elements. Changing it, or SUM_COLUMNS, changes the order of additions.

# Selection, by the length of a slice and the bytes in a key
NETWORK_ALONG_ROWS = {2: 448, 4: 176, 8: 100}
NETWORK_ACROSS_ROWS = {2: 1024, 4: 416, 8: 160}
PANEL_BYTES = 2**14
PANEL_ROW_BYTES = 512
GROUP_BYTES = 2**19  # neighbouring slices that are read together stay in cache up to this size
BRACKET_LENGTH = 2**16  # across rows, or for few slices; otherwise four times as long
FEW_QUANTILES = 16  # more get no brackets, and share one scan for their positions
BRACKET_SIGMAS = 4.0
CHUNK = 2**13
BATCH_BYTES = 2**22
QUICKSELECT_ROUNDS = 24  # after which pivots halve the range of keys, which no input can slow
