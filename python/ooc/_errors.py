"""What ooc raises and warns of."""

import sys
import warnings
from contextvars import ContextVar
from types import FrameType

from ooc import _core


class Error(Exception):
    """Base of everything that ooc raises on purpose."""


class InputError(Error, ValueError):
    """A model, a file, a batch or an argument is wrong. The message names it and the fix."""


class MissingOperators(InputError):
    """Its message lists them all, and so is the one to show if no way to import a model works."""


class BudgetError(Error):
    """A memory budget is below the minimum, which the message states."""


class RunError(Error, RuntimeError):
    """The machine or the arithmetic failed: a full disk, a device fault, a loss that is NaN."""


class InternalError(Error, RuntimeError):
    """A bug in ooc."""


class Notice(UserWarning):
    """A remark on the model, the weights or the plan."""


# Whoever gave a module has seen no file, and has exported nothing.
model_is_module = ContextVar("model_is_module", default=False)

_ARGUMENTS = {"backend", "device", "device_memory", "host_memory", "out", "spill_dir", "weights"}
_WORDS = {
    "follow_schedule": 'call fit, or give it a "T_max"',
    "load_partly": "give partial=True",
    "partial_weights": "partial_weights=True",
    "shares": "shares",
}
_WORDS_FOR_MODULES = {
    "model_file": "the model",
    "export_again": "",
    "before_export": "",
    "freeze": "call requires_grad_(False)",
}


def say_hint(name: str, value: str, text: str) -> str:
    """Words a part of the library's message. See Hint in include/ooc/error.h."""
    if name == "earlier_run":
        return f"{value}=True"
    if name in _ARGUMENTS:
        return name if not value else f"{name}={value}" if name == "device" else f'{name}="{value}"'
    return (_WORDS | (_WORDS_FOR_MODULES if model_is_module.get() else {})).get(name, text)


def is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in (__package__, "torch")


def notify(message: str) -> None:
    """Warns, in the name of the nearest caller outside the package and PyTorch."""
    if not _core.leads_processes():
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and is_library(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)
