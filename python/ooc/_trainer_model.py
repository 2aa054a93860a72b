"""Turns a trainer's ONNX file or PyTorch module into graphs, one for each set of input shapes."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ooc import _core
from ooc._arrays import one_for_each
from ooc._errors import InputError, MissingOperators
from ooc._loss import read_loss
from ooc._model import ModelFile, inspect
from ooc._variant import Batch, Variant, graph_text
from ooc._worker import Worker

if TYPE_CHECKING:
    from ooc._torch_module import TorchModule
    from ooc._torch_optimizer import TorchOptimizer
    from ooc._traced_variants import TracedVariants, Use


class TrainerModel:
    """Call `open_file` or `open_module` once. `first` is then the variant for the example."""

    first: Variant

    def __init__(
        self,
        *,
        loss: Any,
        output: Any,
        settings: dict[str, Any],
        optimizer: TorchOptimizer | None,
        trains: bool,
        score: Callable[[Batch], float],
        folder: Path,
        worker: Worker,
        turn: threading.RLock,
    ) -> None:
        self._given_loss, self._settings = loss, settings
        self._chosen = output if isinstance(output, list | tuple) else [output]
        self._optimizer, self._trains, self._score = optimizer, trains, score
        self._folder, self._worker, self._turn = folder, worker, turn
        self._variants: list[Variant] = []
        self.module: TorchModule | None = None
        self.traced: TracedVariants | None = None

    def open_file(self, file: ModelFile) -> None:
        if self._optimizer is not None:
            raise InputError(
                "PyTorch's optimizer holds no parameters of an ONNX file. Give its settings, "
                'as in {"op": "adam", "lr": 0.001}.'
            )
        self._file = file
        self.first = self._add_variant(file)

    def open_module(
        self, model: Any, example: Any, weights: Path | None, partly: bool, batch_size: int | None
    ) -> Path | None:
        """A network of layers on images goes through ONNX, and any other module is traced.

        Returns the weights that are still to be loaded.
        """
        if not isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
            raise InputError(
                f"the model is a {type(model).__name__}. Give a torch.nn.Module, or the path of an "
                'ONNX file, which Keras writes with model.export(path, format="onnx").'
            )
        has_own_loss = isinstance(self._given_loss, str) and self._given_loss == "model"
        is_plain = all(not x.is_meta and x.element_size() >= 4 for x in model.parameters())
        refusal = None
        if is_plain and not has_own_loss and not (weights is not None and weights.is_dir()):
            try:
                self._export(model, example)
                return weights
            except InputError as error:
                refusal = error
        in_place = weights if weights is not None and weights.suffix != ".h5" else None
        try:
            self._trace(model, example, in_place, partly, batch_size)
        except InputError as error:
            raise (
                error if refusal is None or isinstance(error, MissingOperators) else refusal
            ) from None
        return None if in_place else weights

    def _export(self, model: Any, example: Any) -> None:
        from ooc._torch_module import TorchModule

        self.module = TorchModule(model, self._optimizer)
        self._file = self.module.export(example, self._folder / "model.onnx", self._trains)
        if self._optimizer is not None:
            names = self.module.names_in_use(self._file.trained)
            self._settings["optimizer"] = self._optimizer.settings(names)
        self.first = self._add_variant(self._file)
        if self._trains:
            self.module.warn_if_in_eval_mode()

    def _trace(
        self, model: Any, example: Any, weights: Path | None, partly: bool, batch_size: int | None
    ) -> None:
        from ooc._traced_module import TracedModule
        from ooc._traced_variants import TracedVariants

        settings, optimizer = self._settings, self._optimizer
        self.module = module = TracedModule(
            model, optimizer, weights, partly, settings["train"]["seed"]
        )

        def all_settings() -> dict[str, Any]:
            if optimizer is not None:
                settings["optimizer"] = optimizer.settings(module.optimizer_names())
            return settings

        self.traced = TracedVariants(
            module,
            example,
            self._given_loss,
            self._chosen,
            all_settings,
            self._score,
            is_rounded=settings["train"]["precision"] == "bf16",
        )
        use: Use = "train" if self._trains else "predict" if self._given_loss is None else "score"
        self.first = self.traced.first(use, batch_size)
        if self._trains:
            module.warn_if_in_eval_mode()
            module.warn_of_unused()

    def _add_variant(self, file: ModelFile) -> Variant:
        ports = self._worker.run(lambda: inspect(file))
        outputs = list(dict.fromkeys(map(ports.output, self._chosen)))
        if not outputs:
            raise InputError("the list of outputs is empty. Name at least one.")
        loss = read_loss(self._given_loss, ports, outputs, is_first=not self._variants)
        text = graph_text(file, ports, loss, self._settings)
        graph = self._worker.run(lambda: _core.Graph.parse(text))
        self._variants.append(Variant(ports, outputs, loss, graph))
        return self._variants[-1]

    def variant_for(self, x: Any) -> Variant:
        """Images of a new size get their own. For any other misfit, the first names the cause."""
        with self._turn:
            for variant in self._variants:
                if variant.takes(x):
                    return variant
            if not self.first.differs_only_in_image_size(x):
                return self.first
            names = [port.name for port in self.first.ports.inputs]
            values = one_for_each(names, x)
            if self.module is not None:
                by_keyword = isinstance(self._file.example, Mapping)
                example = dict(zip(names, values, strict=True)) if by_keyword else tuple(values)
                path = self._folder / f"model-{len(self._variants)}.onnx"
                return self._add_variant(self.module.export_again(example, path, self._file))
            if self.first.ports.has_open_sizes:
                return self._add_variant(replace(self._file, example=tuple(values)))
            return self.first

    def take(self, x: Any, y: Any, use: Use = "train") -> Batch:
        if self.traced is None:
            return self.variant_for(x).take(x, y)
        with self._turn:
            return self.traced.take(x, y, use)
