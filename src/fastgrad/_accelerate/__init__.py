"""Taking over other libraries' calls, for `fastgrad.accelerate` and `python -m fastgrad run`.

Each library has a file, which lists its `SEAMS` and answers as that library would. `seams` has the
ways to get between a function and its callers, and `blocks` opens and closes them. No file here
imports its library: `imports` tells when the program has.
"""
