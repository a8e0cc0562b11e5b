"""When a call leaves the plain loops for the tuned engine, and one thread for all."""

# The plain loops, by the elements that a call passes over
PLAIN_CALL = 2**9  # up to here they are as quick as the engine
NEW_CALL = 2**13  # and up to here quicker, for a size that the engine would first have to plan
TRIAL_CALL = 2**16  # up to here they stand in for it,
TRIAL_TOTAL = 2**22  # until one of them has done so for this many
PLAIN_SUM = 2**11  # changing this changes the order of additions

# Calls of one function with the same layouts and options
HABIT = 64  # after so many, the engine records one and replays it
REPLAYED_WORK = 2**26  # bytes, beside which the checks take no time
REMEMBERED_CALLS = 2**10

# Threads, by the bytes that a call touches.
PARALLEL_WORK = 2**18
PARALLEL_LOOP_WORK = 2**22  # a plain loop takes far longer to compile for threads
SLOW_LAUNCH_WORK = 2**21  # on the workqueue layer, where a launch takes 50 µs
PIECE_WORK = 2**16
PIECES_PER_THREAD = 16
ROUND_WORK = 2**27  # for each thread. A longer job returns to Python now and then, for Ctrl-C.

# Threads on a busy machine, in seconds
MOST_SAVINGS = 0.01  # enough for the odd stall of a quiet machine
REST_PER_STALL = 30
LONGEST_REST = 2.0
FASTEST_WORK = 2**35  # bytes a second, which one thread seldom exceeds
