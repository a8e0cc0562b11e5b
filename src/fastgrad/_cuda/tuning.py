"""Launch sizes and thresholds. They come from reasoning about the hardware, not yet from a card."""

BLOCK = 256  # threads: a power of two, and at most MOST_THREADS
MOST_THREADS = 256
LEAST_BLOCKS = 128  # Numba warns of a smaller grid
MOST_BLOCKS = 2**16
BUSY_BLOCKS = 2**11  # enough to fill a card

PLAIN_ELEMENTS = 2**10  # a plain kernel may give one thread this many

SUM_TERMS = 16  # for one thread, before a sum is worth another block
SORT_CHUNK = 64  # items that one thread moves in a pass of the stable sort

NETWORK_BYTES = 512  # of keys that one thread holds in registers
BLOCK_LENGTH = 2**14  # a longer slice is shared among blocks, unless there are enough slices
WIDE_DIGIT = 11  # bits, where a block has one slice
