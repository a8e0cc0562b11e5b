"""Everything that the documentation shows does run."""

import doctest
import importlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import fastgrad
from fastgrad import __main__, _check

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def skip_without_paddle(subject):
    if subject == "paddle":
        pytest.importorskip("paddle")


def run_examples(text, name):
    names = {"np": np, "fastgrad": fastgrad}
    test = doctest.DocTestParser().get_doctest(text.replace("```", ""), names, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert attempted
    assert not failed


@pytest.mark.parametrize("name", fastgrad.__all__)
def test_docstrings(name):
    run_examples(getattr(fastgrad, name).__doc__, name)


@pytest.mark.parametrize("name", ["numpy", "xarray", "torch", "jax", "paddle"])
def test_the_modules_docstrings(name):
    skip_without_paddle(name)
    module = importlib.import_module(f"fastgrad.{name}")
    run_examples(f">>> import {name}\n{module.__doc__[module.__doc__.index('>>>') :]}", name)


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text()], ids=lambda p: p.name)
def test_pages(page):
    skip_without_paddle(page.stem)
    run_examples(page.read_text(), page.name)


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_examples(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


def test_the_main_job_checks_every_function(capsys, monkeypatch):
    assert __main__.main(["--quick"]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = {line.split()[0]: line for line in lines if "  equal" in line}
    assert " 25 x 512 " in rows["nanmedian"]
    assert " 25 x 512 " in rows["nanmedian_grad"]
    assert set(rows) == set(fastgrad.__all__) - {"accelerate", "slice_key", "warmup"}
    monkeypatch.setattr(fastgrad, "gather_nd", lambda x, index: x)
    assert __main__.main(["--quick"]) == 1
    assert "WRONG" in capsys.readouterr().out


def test_the_main_job_shows_no_error_without_the_cuda_extra(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    monkeypatch.setattr(_check, "jobs", lambda side: [])
    assert __main__.main([]) == 0
    assert "GPU: none in use (the cuda extra is not installed)\n" in capsys.readouterr().out
