"""`python -m fastgrad run`: a program in a block that lasts as long as the process."""

import atexit
import builtins
import os
import pkgutil
import runpy
import sys
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from fastgrad._accelerate.blocks import Block

# What `python -m` itself calls. `run_module` takes `__main__` away before threads and hooks end.
_run_module = vars(runpy)["_run_module_as_main"]


def run(argv: list[str], is_module: bool, reports: bool) -> int:
    """Return the exit status. `argv` starts with the program."""
    name, path = argv[0], os.path.abspath(argv[0])
    if not (is_module or os.path.exists(path)):
        print(f"python -m fastgrad run: can't open file {path!r}: there is none", file=sys.stderr)
        return 2
    block = Block(())
    report = block.__enter__()
    atexit.register(block.__exit__)
    if reports:
        atexit.register(lambda: print(report, file=sys.stderr))

    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    sys.argv = ["-m", *argv[1:]] if is_module else argv
    # Python has put the working folder first on the path, as it does for any module, or nothing.
    is_safe = getattr(sys.flags, "safe_path", sys.flags.isolated)
    try:
        if is_module:
            _run_module(name)
        elif pkgutil.get_importer(path):  # a folder or a zip, with a `__main__.py`
            sys.path[: 0 if is_safe else 1] = [path]
            _run_module("__main__", False)
        else:
            if not is_safe:
                sys.path[0] = os.path.dirname(os.path.realpath(path))
            loader = SourceFileLoader("__main__", path)
            vars(main).update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(Path(path).read_bytes(), path, "exec"), vars(main))
    except Exception as error:
        own_frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(own_frames), own_frames)
        return 1
    return 0
