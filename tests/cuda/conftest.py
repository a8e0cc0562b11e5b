import pytest


@pytest.fixture
def calls(monkeypatch):
    """`calls(name)` is a list that gathers the arguments of that function of the runtime."""
    from fastgrad._cuda.runtime import runtime

    def watch(name):
        made, function = [], getattr(runtime, name)
        monkeypatch.setattr(runtime, name, lambda *args: made.append(args) or function(*args))
        return made

    return watch


@pytest.fixture
def tune(monkeypatch):
    from fastgrad._cuda import tuning
    from fastgrad._runtime.plans import forget_plans

    def set_all(**values):
        for name, value in values.items():
            monkeypatch.setattr(tuning, name, value)
        forget_plans()

    yield set_all
    forget_plans()
