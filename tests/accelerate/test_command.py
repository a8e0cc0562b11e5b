"""`python -m fastgrad run` beside `python` itself."""

import subprocess
import sys

import pytest

SHOW = """
import atexit, pickle, sys
class Mine: pass
atexit.register(lambda: print(len(pickle.dumps(Mine()))))
print(sys.argv, sys.path[:2], __name__, __file__, __package__, getattr(__spec__, "name", None))
print(sorted(globals()), sys.modules["__main__"].__dict__ is globals(), "numba" in sys.modules)
"""


def python(folder, *arguments):
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=300
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    ("program", "ending"),
    [
        (["job/__main__.py", "--report", "-m", "--", "x"], "sys.exit(3)"),
        (["job/__main__.py"], "1 / 0"),
        (["job/__main__.py"], "no syntax"),
        (["job", "-h"], "sys.exit('stopped')"),
        (["-m", "job", "--report"], ""),
    ],
)
def test_a_program_runs_as_under_python(tmp_path, program, ending):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "__main__.py").write_text(SHOW + ending)
    assert python(tmp_path, "-m", "fastgrad", "run", *program) == python(tmp_path, *program)


def test_the_report_comes_last_even_after_an_error(tmp_path):
    (tmp_path / "job.py").write_text("import numpy as np; print(np.median(np.arange(1e6))); 1 / 0")
    status, out, said = python(tmp_path, "-m", "fastgrad", "run", "--report", "job.py")
    assert (status, out) == (1, "499999.5\n")
    assert "ZeroDivisionError" in said
    assert said.splitlines()[-1].split() == ["numpy.median", "1", "0"]


@pytest.mark.parametrize(
    ("program", "status", "words"),
    [
        ([], 2, "expected a script"),
        (["no.py"], 2, "no.py"),
        (["-m", "no"], 1, "No module named no"),
    ],
)
def test_a_program_that_is_not_there(tmp_path, program, status, words):
    found, _, said = python(tmp_path, "-m", "fastgrad", "run", *program)
    assert (found, words in said) == (status, True)
