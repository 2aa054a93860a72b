"""Trains a PyTorch module or an ONNX model inside a memory budget. See docs/guide.md."""

from ooc._core import __version__
from ooc._errors import BudgetError, Error, InputError, InternalError, Notice, RunError
from ooc._prepare import prepare
from ooc._summary import PlanSummary
from ooc._trainer import Trainer
from ooc._weights import WeightsReport

__all__ = [
    "BudgetError",
    "Error",
    "InputError",
    "InternalError",
    "Notice",
    "PlanSummary",
    "RunError",
    "Trainer",
    "WeightsReport",
    "__version__",
    "prepare",
]
