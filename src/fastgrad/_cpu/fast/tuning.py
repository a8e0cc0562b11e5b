"""Where one algorithm hands over to another. For selection, that is where their times cross.

Plans remember what they read here: call `forget_plans` after a change.
"""

# Copies
TILE_BYTES = 2**15
LEAST_TILE_BYTES = 2**10  # smaller ones cost more to find than to copy twice
STREAM_BYTES = 2**24  # a result this large goes past the caches,
STREAM_GRIDS_BYTES = 2**26  # and so do grids that together are twice a common last-level cache
SHORT_RUN_BYTES = 256  # a broadcast with shorter runs is built once, then repeated
PATTERN_BYTES = 2**14
OVERLAY_BYTES = 2**18  # from here on, a window is written while its tile is in cache

# Gathers and scatters
CACHED_BYTES = 2**18  # a strip of columns this large stays in a core's own cache
FAR_BYTES = 2**20  # single elements picked from this much memory are prefetched
PREFETCHED_RUN = 64
NARROW_WIDTH = 15  # dense blocks of up to so many elements get a loop of their own,
NARROW_COUNT = 2**14  # in a job of so many elements
STRIP_BYTES = 128
STAGE_BYTES = 2**21
BLOCK_STRIP_BYTES = 2**12
SHARING_THREADS = 4  # with fewer, numbering costs as much as adding narrow blocks that are cached,
SHARED_REACH = 2**23  # or single elements within so many bytes
SHARED_WORK = 2**23  # from here on, sharing destinations is worth a pass to number them
OVERWRITE_BLOCK_BYTES = 64  # from here on, plain writes go in the order of their destinations,
SORTED_BLOCK_BYTES = 128  # and from here on reductions do,
SORTED_BYTES = 2**24  # into a result this large,
SORTED_TILE_BYTES = 2**14  # a tile at a time;
WIDE_BLOCK_BYTES = 2**15  # unless blocks are so wide that threads had better share their columns

# Segments
UNSORTED_ROW_BYTES = 16  # with fewer than `SHARING_THREADS`, such rows are not sorted by label,
UNSORTED_TERMS = 2**28  # unless Ctrl-C would have to wait for so many

# Sums
SUM_COLUMNS = 2**11
SUM_PART = 2**17  # elements. Changing it, or SUM_COLUMNS, changes the order of additions.

# Selection, by the length of a slice and the bytes in a key
SELECT_WORK = 4  # how many times each byte counts, toward sharing a call among threads
SUMMARY_WORK = 16  # and for a robust statistic
NETWORK_ALONG_ROWS = {2: 448, 4: 176, 8: 100}
NETWORK_ACROSS_ROWS = {2: 1024, 4: 416, 8: 160}
LONGEST_NETWORK = 2**11  # those grow with the number of q, up to this
BISECTED_LENGTH = {2: 192, 4: 128, 8: 48}  # from here on, lanes are not sorted for one q,
BISECTED_ALONG_ROWS = {2: 1024, 4: 448, 8: 208}  # and then they go this far
BISECTED_ACROSS_ROWS = {2: 1792, 4: 768, 8: 320}
PANEL_BYTES = 2**14
PANEL_ROW_BYTES = 512
GROUP_BYTES = 2**19  # neighbouring slices that are read together stay in cache up to this size
BRACKET_LENGTH = 2**16  # across rows, or for few slices; otherwise four times as long
BRACKETED_QUANTILES = 10
FEW_QUANTILES = 16  # more share one scan for their positions
BINNED_QUANTILES = {1: 2, 2: 3, 4: 8, 8: 8}  # by the bytes in a value
BINNED_LENGTH = {1: 2**15, 2: 2**17, 4: 2**20, 8: 2**19}  # a quarter for few slices or many q
BINNED_SLICES = 16  # of narrow values, in a batch
BIN_BITS = 14
BRACKET_SIGMAS = 4.0
ALONE_LENGTH = 2**19  # from here on, a robust statistic takes one slice at a time,
ALONE_ROW_BYTES = 32  # unless the slices lie across rows that are longer than this
TAIL_SHARE = 0.0125  # of the survivors at each end, which a digest holds for later rounds
CHUNK = 2**13
BATCH_BYTES = 2**22
AIMED_BYTES = 1536  # of keys, from which a quickselect counts before it partitions
QUICKSELECT_ROUNDS = 24  # after which pivots halve the range of keys, which no input can slow

# The top k
COUNTED_TOP = {4: 96, 8: 48}  # candidates, by the bytes in a key. More are selected and sorted.
SHARED_TOP = 2**18  # from this length on, all threads can share a slice

# Groups
BATCH_ROWS = 2**10  # of the groups in one unit
DEALT_LENGTH = 2**18  # from here on, a slice that has no neighbours in its lines is sorted by label
HUGE_GROUP = 2**18  # a longer one is shared by all threads,
HUGE_SHARE = 8  # if its slice is not so many times as long

# Weights
SHARED_LENGTH = 2**18  # from here on all threads share a slice, or from twice this if each has one
NARROWED_QUANTILES = 2  # for more, a shorter slice is sorted
WEIGHED_BITS = 12  # of the number of its bins

# Windows
NETWORK_CELLS = 176  # no window with more is worth building a network for
HISTOGRAM_STEPS = 44  # what a window costs by the other algorithms, in the steps of a network,
PIVOT_STEPS = 62
SLIDING_STEPS = 100
LINE_STEPS = 40  # and by `sliding` along one axis
LOCATING_STEPS = 2  # for each cell, where a network must find positions
DEALING_STEPS = 10  # what it costs, in the same unit, to deal a row out and gather its results
LARGEST_GROUP = 32  # windows along one axis that share a sort
LONGEST_DEALT = 64  # cells. A longer row's network takes tenths of a second to build,
DEALT_ELEMENTS = 2**15  # which so many elements for each cell repay,
DEALT_A_LANE = 20  # up to so many cells. Beyond, a few missing values make too many ranks wanted.
NETWORK_WORK_BYTES = 2**16  # of a network's buffers
WINDOW_TILE_BYTES = 2**15
TILE_ROW_BYTES = 2**12
HISTOGRAM_SIDE = 192  # the least results along each side of a tile, for `histograms`
LEAST_SIDE = 24  # and for `sliding` and `pivots`
LEAST_LINE = 2**11  # and where it spans one axis,
LINE_WINDOWS = 3  # in which case a tile is also so many windows long
SHARED_TILE = 2**12  # results; a larger one is cut down if a thread would have none
LEAST_SPAN = 2**9  # cells that a tile of windows of any lengths may have beyond its share
SORTED_SPAN = 32  # the longest window that a moving MAD sorts by a network
LEAP_CELLS = 2**13  # in a tile for each on an edge, beyond which the cursor can leap
NARROW_WINDOW = 3  # cells across, up to which `sliding` is quicker than `pivots`
