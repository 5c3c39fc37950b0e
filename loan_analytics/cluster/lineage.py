"""The steps that a lazy frame is made of, as dask's expressions record them."""

from typing import Any

_DELAYED = {"_DelayedExpr", "DelayedsExpr"}


def inputs_of(step: Any) -> list[Any]:
    """The frames that a step takes, without its delayed values."""
    return [each for each in step.dependencies() if type(each).__name__ not in _DELAYED]


def steps_of(last: Any) -> list[Any]:
    """Each step of an expression once, after its inputs."""
    steps, waiting = {}, [last]
    while waiting:
        if needed := [step for step in inputs_of(waiting[-1]) if step._name not in steps]:
            waiting += needed[::-1]
        else:
            step = waiting.pop()
            steps[step._name] = step
    return list(steps.values())
