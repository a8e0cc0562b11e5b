"""Launch sizes and thresholds. They come from reasoning about the hardware, not yet from a card."""

BLOCK = 256  # threads: a power of two, and at most MOST_THREADS
MOST_THREADS = 256
MOST_BLOCKS = 2**16
BUSY_BLOCKS = 2**11  # enough to fill a card

PLAIN_ELEMENTS = 2**10  # a plain kernel may give one thread this many

SUM_TERMS = 16  # for one thread, before a sum is worth another block
TALLY_TERMS = 256  # and before it adds its part of a robust statistic atomically
SORT_CHUNK = 64  # items that one thread moves in a pass of the stable sort
WEIGHED_PART = 2**10  # weights that one thread sums
SPARSE_CLAIMS = 4  # destinations for each claim, beyond which a hash table is smaller

NETWORK_BYTES = 256  # of keys that a thread sorts in its registers; it takes up to two such runs
BLOCK_LENGTH = 2**14  # a longer slice is shared among blocks, unless there are enough slices
WIDE_DIGIT = 11  # the most bits in a digit, where a block has few searches
WINDOW_BYTES = 2**25  # of windows that are copied out at a time, and should stay in the L2 cache
