"""Every benchmark that is recognised from its output."""

import importlib
import pkgutil

from kptiprof.analysis.benchmarks import tools
from kptiprof.analysis.benchmarks.base import Reader

_MODULES = [
    importlib.import_module(f"{tools.__name__}.{each.name}")
    for each in pkgutil.iter_modules(tools.__path__)
]
READERS: tuple[type[Reader], ...] = tuple(
    found
    for module in _MODULES
    for found in vars(module).values()
    if isinstance(found, type) and issubclass(found, Reader) and found.__module__ == module.__name__
)
