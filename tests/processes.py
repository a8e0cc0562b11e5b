"""Running code in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORK = """
import numpy as np, fastgrad
x = np.arange(3e6, dtype="f4").reshape(1000, 3000)
def work(shift):
    return bool((fastgrad.nanmedian(x + shift, 1) == x[:, 1499] + (shift + 0.5)).all())
"""


def start(arguments, **environment):
    """A variable that is None is left out."""
    environment = {k: v for k, v in {**os.environ, **environment}.items() if v is not None}
    return subprocess.Popen(
        [sys.executable, *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    )


def output(process, timeout=1500):
    try:
        text = process.communicate(timeout=timeout)[0]
    finally:
        process.kill()
    assert process.returncode == 0, text
    return text.strip()


def run(code, timeout=1500, **environment):
    return output(start(["-c", code], **environment), timeout)
