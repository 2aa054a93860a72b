"""What ooc raises and warns of."""

import re
import sys
import warnings
from types import FrameType


class Error(Exception):
    """Base of everything that ooc raises on purpose."""


class InputError(Error, ValueError):
    """A model, a file, a batch or an argument is wrong. The message names it and the fix."""


class BudgetError(Error):
    """A memory budget is below the minimum, which the message states."""


class RunError(Error, RuntimeError):
    """The machine or the arithmetic failed: a full disk, a device fault, a loss that is NaN."""


class InternalError(Error, RuntimeError):
    """A bug in ooc."""


class Notice(UserWarning):
    """A remark on the model, the weights or the plan."""


_FLAG = re.compile(
    r"(?<!\S)--(device-memory|host-memory|backend|partial-weights|spill-dir|weights|device)\b"
    r"(?: (\d+[KM]iB|cpu)\b)?"
)


def in_pythons_terms(message: str) -> str:
    """Rewrites the flags of ooc-run that the library's messages suggest as keyword arguments."""

    def keyword(flag: re.Match[str]) -> str:
        return flag[1].replace("-", "_") + (f'="{flag[2]}"' if flag[2] else "")

    message = message.replace("call load_matching_weights", "give partial=True or partial_weights")
    return _FLAG.sub(keyword, message)


def notify(message: str) -> None:
    """Warns, in the name of the nearest caller outside the package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(in_pythons_terms(message), Notice, stacklevel=level)
