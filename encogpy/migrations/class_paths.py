"""The modules that the pickles of releases 0.3.0 and 0.4.0 name, and that no longer exist."""

import sys
from importlib import import_module
from types import ModuleType

from encogpy.migrations import encoder_pickles, model_pickles, table_pickles

# Their classes have kept their names and their state.
_MOVED_MODULES = {
    "encogpy.model.activations": "encogpy.nn.activations",
    "encogpy.model.dataset": "encogpy.nn.dataset",
    "encogpy.model.image_losses": "encogpy.nn.image_losses",
    "encogpy.model.losses": "encogpy.nn.losses",
    "encogpy.model.wiring": "encogpy.nn.encog.wiring",
    "encogpy.model.methods": "encogpy.methods.catalog",
    "encogpy.model.rules": "encogpy.methods.rules",
    "encogpy.model.train_state": "encogpy.methods.state",
    "encogpy.model.schedules": "encogpy.methods.schedules",
}


def register_old_modules() -> None:
    """Pickle looks a class up by importing its module, and so finds these."""
    for old, new in _MOVED_MODULES.items():
        sys.modules[old] = import_module(new)
    for old, classes in (table_pickles.CLASSES | encoder_pickles.CLASSES | model_pickles.CLASSES).items():
        sys.modules[old] = module = ModuleType(old)
        vars(module).update(classes)
