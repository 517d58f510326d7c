"""Small problems of the kinds that users bring, each with a reference controller. None has a preset."""

from importlib import import_module
from pkgutil import iter_modules

from benchmarks.problems.problem import Problem as Problem

PROBLEMS: dict[str, Problem] = {
    module.name: import_module(f"{__name__}.{module.name}").PROBLEM
    for module in iter_modules(__path__)
    if module.name != "problem"
}
