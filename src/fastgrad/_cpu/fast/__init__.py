"""The tuned engine. Its results are those of the plain loops, and `backend` is its one door.

`select` has the medians and quantiles, and `move` the copies, gathers, scatters and sums. Both are
written against `vector`, compiled by `compiler` and run by `launch`.
"""
