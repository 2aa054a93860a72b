"""The package's one class."""

from __future__ import annotations

import json
import math
import operator
import os
import re
import shutil
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ooc import _batches, _core
from ooc._arrays import (
    Array,
    Shape,
    as_floats,
    count_samples,
    is_tensor,
    one_for_each,
    take_all,
)
from ooc._errors import InputError, notify
from ooc._loss import read_loss
from ooc._model import ModelFile, inspect
from ooc._runner import Plan, Runner
from ooc._summary import PlanSummary
from ooc._weights import WeightsReport, load_into, map_saved_weights
from ooc._worker import Result, Worker

if TYPE_CHECKING:
    import torch

    from ooc._torch_module import TorchModule
    from ooc._torch_optimizer import TorchOptimizer

FilePath = str | os.PathLike[str]
OpSpec = str | Mapping[str, Any]

_SECONDS_BETWEEN_REPORTS = 30


def _absolute(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path).absolute()


def _budget(name: str, value: int | str) -> _core.Budget:
    try:
        return _core.Budget.parse(
            str(int(value) if isinstance(value, float) and math.isfinite(value) else value)
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _batch_sizes(sizes: Iterable[int]) -> list[int]:
    checked = [operator.index(size) for size in sizes]
    if not checked or not all(0 < size < 2**31 for size in checked):
        raise InputError(f"batch sizes must be numbers of samples, not {checked}.")
    return checked


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _as_json(value: Any) -> Any:
    """For NumPy's and PyTorch's numbers among the settings."""
    if not hasattr(value, "tolist"):
        raise InputError(f"a setting must be a number, a text or a list, not {value!r}.")
    return value.tolist()


def _remove_folder(folder: Path, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


class Trainer:
    """Trains and runs a model inside memory budgets. docs/python.md describes each argument.

    It works on its own copy of the weights. A module changes only in `write_back`.
    """

    def __init__(
        self,
        model: torch.nn.Module | FilePath,
        example: Any = None,
        *,
        loss: OpSpec | Sequence[OpSpec] | Callable[..., Any] | None = None,
        optimizer: OpSpec | torch.optim.Optimizer | None = None,
        output: str | int | Sequence[str | int] = 0,
        batch_size: int | None = None,
        other_batch_sizes: Sequence[int] = (),
        device_memory: int | str = "auto",
        host_memory: int | str = "auto",
        spill_dir: FilePath | None = None,
        backend: Literal["auto", "cpu", "cuda"] = "auto",
        device: int | None = None,
        allow_tf32: bool = False,
        seed: int = 0,
        accumulate: int = 1,
        clip_grad_norm: float | None = None,
        frozen: Sequence[str] = (),
        trained: Sequence[str] = (),
        weights: FilePath | None = None,
        partial_weights: bool = False,
        resume: FilePath | None = None,
    ) -> None:
        if backend not in _core.Backend.__members__:
            raise InputError(f'the backend is "auto", "cpu" or "cuda", not {backend!r}.')
        if optimizer is not None and loss is None:
            raise InputError("an optimizer needs a loss. Give both, or neither just to predict.")
        options = _core.Options()
        options.backend, options.device = _core.Backend[backend], device
        options.allow_tf32 = bool(allow_tf32)
        options.spill_dir = _absolute(spill_dir or ".")
        options.resume = _absolute(resume)
        budgets = _budget("device_memory", device_memory), _budget("host_memory", host_memory)

        self._worker = Worker()
        self._turn = threading.RLock()  # Keeps the jobs of one call together.
        self._said: set[str] = set()
        self._make_folder(spill_dir)
        self._trains = optimizer is not None
        settings = self._read_optimizer(optimizer)
        file = self._read_model(model, example, _names(frozen), _names(trained))
        loads_later = self._module is not None and weights is not None and resume is None
        if not loads_later:
            options.weights, options.partial_weights = _absolute(weights), bool(partial_weights)
        self._ports = self._import(lambda: inspect(file))
        self._gives_dict = isinstance(output, list | tuple)
        chosen = output if isinstance(output, list | tuple) else [output]
        self._outputs = list(dict.fromkeys(map(self._ports.output, chosen)))
        if not self._outputs:
            raise InputError("the list of outputs is empty. Name at least one.")
        self._loss = read_loss(loss, self._ports, self._outputs)

        train: dict[str, Any] = {"seed": seed, "accumulate": accumulate}
        if clip_grad_norm is not None:
            train["clip_grad_norm"] = clip_grad_norm
        text = self._graph_text(file, settings, train)
        graph = self._import(lambda: _core.Graph.parse(text))
        step = _core.StepSpec()
        step.outputs = [port.name for port in self._outputs]
        if self._trains and self._loss.function is not None:
            step.pauses_at = step.outputs
        self._size_is_a_guess = batch_size is None
        usual = (self._ports.example_size or 1) if batch_size is None else batch_size
        plan = Plan((), *budgets).with_sizes(_batch_sizes([usual, *other_batch_sizes]))
        self._runner = Runner(graph, options, step, plan, self._folder)
        self._rate = self._call(self._first_plan)
        if self._optimizer is not None and resume is not None:
            self._optimizer.set_rate(self._rate)
        if loads_later and weights is not None:
            report = self.load_weights(weights, partial=partial_weights)
            if str(report):
                notify(f"{weights} was loaded in part. {report}")

    def _import(self, job: Callable[[], Result]) -> Result:
        """Whoever gave a module has seen no file, and has exported nothing."""
        try:
            return self._worker.run(job)
        except InputError as error:
            if self._module is None:
                raise
            message = str(error).replace(str(self._folder / "model.onnx"), "the model")
            message = message.replace('list the weight as "frozen"', "call requires_grad_(False)")
            raise InputError(
                re.sub(", and export it again|,? before the export", "", message)
            ) from None

    def _make_folder(self, parent: FilePath | None) -> None:
        try:
            Path(parent or ".").mkdir(parents=True, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(prefix="ooc-", dir=parent)).absolute()
        except OSError as error:
            raise InputError(f"cannot write to the spill folder: {error}.") from None
        self._remove_folder = weakref.finalize(self, _remove_folder, self._folder, os.getpid())

    def _read_optimizer(self, optimizer: Any) -> dict[str, Any] | None:
        self._optimizer: TorchOptimizer | None = None
        if optimizer is None or isinstance(optimizer, str):
            return None if optimizer is None else {"op": optimizer}
        if isinstance(optimizer, Mapping):
            return dict(optimizer)
        if "torch" not in sys.modules:
            raise InputError(f"an optimizer is a name, a dict or PyTorch's, not {optimizer!r}.")
        from ooc._torch_optimizer import TorchOptimizer

        self._optimizer = TorchOptimizer(optimizer)
        return self._optimizer.settings

    def _read_model(
        self, model: Any, example: Any, frozen: list[str], trained: list[str]
    ) -> ModelFile:
        self._module: TorchModule | None = None
        if isinstance(model, str | os.PathLike):
            if self._optimizer is not None:
                raise InputError(
                    "PyTorch's optimizer holds no parameters of an ONNX file. Give its settings, "
                    'as in {"op": "adam", "lr": 0.001}.'
                )
            return ModelFile(Path(model).absolute(), example, frozen, trained)
        if not isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
            raise InputError(
                f"the model is a {type(model).__name__}. Give a torch.nn.Module, or the path of an "
                'ONNX file, which Keras writes with model.export(path, format="onnx").'
            )
        if frozen or trained:
            raise InputError("frozen and trained are for ONNX files. Use requires_grad_().")
        from ooc._torch_module import TorchModule

        self._module = TorchModule(model, self._optimizer)
        if self._trains:
            self._module.warn_if_in_eval_mode()
        return self._module.export(example, self._folder / "model.onnx", self._trains)

    def _graph_text(
        self, file: ModelFile, optimizer: dict[str, Any] | None, train: dict[str, Any]
    ) -> str:
        graph: dict[str, Any] = {
            "model": {"file": str(file.path), "frozen": file.frozen, "trained": file.trained},
            "inputs": {
                port.name: {
                    "shape": port.shape,
                    **({"classes": port.classes} if port.classes else {}),
                }
                for port in self._ports.inputs + self._loss.targets
            },
            "train": train,
        }
        if file.cumulative:
            graph["model"]["cumulative"] = file.cumulative
        if self._loss.terms:
            graph["loss"] = self._loss.terms
        if optimizer is not None:
            graph["optimizer"] = optimizer
        try:
            return json.dumps(graph, default=_as_json, allow_nan=False)
        except InputError:
            raise
        except ValueError:
            raise InputError("a setting is NaN or infinite. Give a number.") from None

    def _first_plan(self, runner: Runner) -> float:
        try:
            return runner.session.learning_rate()
        except InputError:
            if not self._size_is_a_guess or runner.plan.batch_sizes[0] != 1:
                raise
        # Batch norm may refuse one sample, and nobody has asked to train on one.
        runner.plan = runner.plan.with_sizes([2, *runner.plan.batch_sizes[1:]])
        return runner.session.learning_rate()

    def _call(self, job: Callable[[Runner], Result]) -> Result:
        runner = self._runner
        with self._turn:
            try:
                return self._worker.run(lambda: job(runner))
            finally:
                while runner.notices:
                    notice = runner.notices.popleft()
                    if notice not in self._said:  # Each new plan would repeat the model's.
                        self._said.add(notice)
                        notify(notice)

    @property
    def inputs(self) -> dict[str, Shape]:
        """The shape of one sample of each of the model's inputs."""
        return {port.name: port.outer_shape for port in self._ports.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        """The shape of one sample of each of the model's outputs."""
        return {port.name: port.outer_shape for port in self._ports.outputs}

    @property
    def summary(self) -> PlanSummary:
        """What the current plan takes of each tier of memory."""
        return self._call(
            lambda runner: PlanSummary(
                **runner.session.summary(), batch_sizes=runner.plan.batch_sizes
            )
        )

    @property
    def steps_done(self) -> int:
        """Updates of the weights so far, with those before a resumed checkpoint."""
        return self._call(lambda runner: runner.session.steps_done())

    @property
    def learning_rate(self) -> float:
        """That of the next step. With PyTorch's optimizer, it is the optimizer's own."""
        return self._rate if self._optimizer is None else self._optimizer.current_rate()

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        rate = float(rate)
        self._call(lambda runner: runner.session.set_learning_rate(rate))
        self._rate = rate
        if self._optimizer is not None:
            self._optimizer.set_rate(rate)

    def replan(
        self, *, device_memory: int | str | None = None, host_memory: int | str | None = None
    ) -> None:
        """Goes on under other budgets. If they are too small, the old ones stay."""
        given = {"device_memory": device_memory, "host_memory": host_memory}
        budgets: dict[str, Any] = {k: _budget(k, v) for k, v in given.items() if v is not None}
        self._call(lambda runner: runner.replan(replace(runner.plan, **budgets)))

    def _plan_training(self, runner: Runner, sizes: Sequence[int]) -> None:
        planned = runner.plan.batch_sizes
        if self._size_is_a_guess and planned[0] not in sizes:
            runner.replan(runner.plan.with_sizes([*sizes, *planned[1:]]))
        self._size_is_a_guess = False
        runner.require(sizes)

    def _take(self, x: Any, y: Any) -> tuple[dict[str, Array], int]:
        batch = take_all(self._ports.inputs, x)
        if self._loss.function is None:
            batch |= take_all(self._loss.targets, y)
        size = count_samples(batch)
        if size == 0:
            raise InputError("the batch is empty. Give at least one sample.")
        return batch, size

    def _split(self, batch: Any) -> tuple[Any, Any]:
        targets = None if self._loss.function is not None else len(self._loss.targets)
        x, y = _batches.split(batch, len(self._ports.inputs), targets)
        return x, y if self._loss.targets or self._loss.function is not None else None

    def _require_optimizer(self) -> None:
        if not self._trains:
            raise InputError("this trainer has no optimizer. Make it with a loss and an optimizer.")

    def step(self, x: Any, y: Any = None) -> float:
        """Trains on one batch, and returns its loss."""
        self._require_optimizer()
        if self._module is not None:
            self._module.check_unchanged()
        batch, size = self._take(x, y)
        rate = self.learning_rate
        function = self._loss.function

        def begin(runner: Runner) -> _core.Session:
            self._plan_training(runner, [size])
            runner.has_changed = True
            runner.session.set_learning_rate(rate)
            runner.feed(batch, size)
            return runner.session

        if function is None:
            loss = self._call(lambda runner: begin(runner).step())
        else:
            loss = self._step_through(function, begin, y)
        if self._optimizer is not None:
            self._optimizer.note_step()
        return loss

    def _step_through(
        self, function: Callable[..., Any], begin: Callable[[Runner], _core.Session], y: Any
    ) -> float:
        """A step that pauses for the caller's loss, which runs on the caller's thread."""
        from ooc._torch_loss import differentiate

        def forward(runner: Runner) -> dict[str, Array]:
            session = begin(runner)
            session.forward()
            return {port.name: port.give(session.output(port.name)) for port in self._outputs}

        def backward(runner: Runner) -> None:
            for port in self._outputs:
                runner.session.feed_gradient(port.name, as_floats(port.take(gradients[port.name])))
            runner.session.backward()

        with self._turn:
            weights = [] if self._module is None else list(self._module.learning.values())
            outputs = self._call(forward)
            loss, gradients = differentiate(function, outputs, self._gives_dict, y, weights)
            self._call(backward)
        return loss

    def fit(self, loader: Iterable[Any], epochs: int = 1, *, verbose: bool = True) -> list[float]:
        """Trains on each `(x, y)` of the loader, and returns each epoch's mean loss."""
        self._require_optimizer()
        if not isinstance(epochs, int | np.integer):
            raise InputError("fit takes batches and a number of epochs, as in fit([(x, y)], 10).")
        if epochs > 1 and isinstance(loader, Iterator):
            raise InputError("an iterator lasts for one epoch. Give a DataLoader or a list.")
        sizes = _batches.foreseen_sizes(loader)
        if isinstance(loader, list):
            sizes = [self._take(*self._split(batch))[1] for batch in loader]
        if sizes and epochs > 0:
            self._call(lambda runner: self._plan_training(runner, sizes))
        return [
            self._run_epoch(loader, f"{i + 1}/{epochs}" if verbose else None) for i in range(epochs)
        ]

    def _run_epoch(self, loader: Iterable[Any], label: str | None) -> float:
        total, samples = 0.0, 0
        start = reported = time.monotonic()

        def report() -> None:
            if label is not None:
                seconds = time.monotonic() - start
                figures = f"loss {total / samples:.4g}, {samples} samples, {seconds:.0f} s"
                print(f"Epoch {label}: {figures}", file=sys.stderr, flush=True)

        for batch in loader:
            if samples > 0 and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                report()
                reported = time.monotonic()
            x, y = self._split(batch)
            size = count_samples(take_all(self._ports.inputs, x))
            total += size * self.step(x, y)
            samples += size
        if samples == 0:
            raise InputError("the loader gave no batch.")
        self._call(lambda runner: runner.session.update())
        report()
        return total / samples

    def _parts(self, batch: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        most = max(self._runner.plan.batch_sizes)
        for first in range(0, count_samples(batch), most):
            yield {name: array[first : first + most] for name, array in batch.items()}

    def _predict_part(self, part: Mapping[str, Array]) -> dict[str, Array]:
        count = count_samples(part)

        def job(runner: Runner) -> dict[str, Array]:
            runner.feed(part, min(size for size in runner.plan.batch_sizes if size >= count))
            runner.session.evaluate()
            return {p.name: p.give(runner.session.output(p.name)[:count]) for p in self._outputs}

        return self._call(job)

    def predict(self, x: Any) -> Any:
        """The output for any number of samples, in eval mode. Tensors give tensors."""
        batch = take_all(self._ports.inputs, x)
        count = count_samples(batch)
        results: dict[str, Any] = {
            port.name: np.empty((count, *port.outer_shape), np.float32) for port in self._outputs
        }
        done = 0
        with self._turn:
            for part in self._parts(batch):
                for name, array in self._predict_part(part).items():
                    results[name][done : done + len(array)] = array
                done += count_samples(part)
        if is_tensor(one_for_each(list(batch), x)[0]):
            results = {name: sys.modules["torch"].from_numpy(a) for name, a in results.items()}
        return results if self._gives_dict else results[self._outputs[0].name]

    def _evaluate_part(self, part: Mapping[str, Array], may_repeat: bool) -> float:
        count = count_samples(part)

        def job(runner: Runner) -> float:
            fitting = [size for size in runner.plan.batch_sizes if size % count == 0]
            size = min(fitting) if fitting and may_repeat else count
            runner.require_to_evaluate(size)
            runner.feed(part, size)
            loss = runner.session.evaluate()
            assert loss is not None, "every target has been fed"
            return loss

        return self._call(job)

    def _evaluate_batch(self, x: Any, y: Any) -> Iterator[tuple[float, int]]:
        batch, size = self._take(x, y)
        if self._loss.function is not None:
            from ooc._torch_loss import evaluate

            yield evaluate(self._loss.function, self.predict(x), y), size
            return
        is_mean = self._loss.is_mean_of_samples(batch)
        for part in self._parts(batch) if is_mean else [batch]:
            yield self._evaluate_part(part, may_repeat=is_mean), count_samples(part)

    def evaluate(self, x: Any, y: Any = None) -> float:
        """The mean loss in eval mode: of the samples x and y, or of all batches of a loader x."""
        if not self._loss.terms and self._loss.function is None:
            raise InputError("this trainer has no loss. Make it with one.")
        is_loader = y is None and not (hasattr(x, "shape") or isinstance(x, tuple | Mapping))
        pairs = map(self._split, x) if is_loader else [(x, y)]
        losses = [loss for pair in pairs for loss in self._evaluate_batch(*pair)]
        if not losses:
            raise InputError("the loader gave no batch.")
        return sum(loss * size for loss, size in losses) / sum(size for _, size in losses)

    def _current_weights(self) -> dict[str, Array]:
        path = self._folder / "weights.safetensors"

        def job(runner: Runner) -> dict[str, Array]:
            runner.session.save_weights(path)
            try:
                return map_saved_weights(path)
            finally:
                path.unlink()

        return self._call(job)

    def state_dict(self) -> dict[str, Array]:
        """A copy of the weights and statistics that ooc holds, by the model's own names."""
        weights = self._current_weights()
        return weights if self._module is None else self._module.complete(weights)

    def write_back(self) -> None:
        """Copies the weights and the running statistics into the module, in place."""
        if self._module is None:
            raise InputError('this model came from a file. Use save("trained.onnx").')
        self._module.assign(self._current_weights())

    def save(self, path: FilePath) -> None:
        """Writes the weights as .safetensors, or the whole model as .onnx."""
        target = Path(path).absolute()
        if target.suffix not in (".safetensors", ".onnx"):
            raise InputError(f"{path}: the name must end in .safetensors or .onnx.")
        if self._module is not None and target.suffix == ".safetensors":
            return self._module.save(self._current_weights(), target)
        self._call(lambda runner: runner.session.save_weights(target))

    def load_weights(self, path: FilePath, *, partial: bool = False) -> WeightsReport:
        """From safetensors or a checkpoint. With `partial`, only what fits by name and shape."""
        source, rest = Path(path).absolute(), self._folder / "rest.safetensors"

        def job(runner: Runner) -> WeightsReport:
            session, unused = runner.session, {}
            if self._module is not None:
                unused = self._module.set_aside(source, session.parameter_names(), rest)
            runner.has_changed = True
            try:
                report = load_into(session, rest if rest.exists() else source, partial)
            except InputError as error:
                raise InputError(str(error).replace(str(rest), str(source))) from None
            finally:
                rest.unlink(missing_ok=True)
            if self._module is not None:
                self._module.note_loaded(unused)
            return report

        return self._call(job)

    def save_checkpoint(self, path: FilePath) -> None:
        """Writes the weights and the optimizer's state, for `Trainer(..., resume=path)`."""
        target, rate = Path(path).absolute(), self.learning_rate

        def job(runner: Runner) -> None:
            runner.session.set_learning_rate(rate)
            runner.save_checkpoint(target)

        self._call(job)

    def close(self) -> None:
        """Releases the memory and the disk now, and not only when the trainer is collected."""
        self._call(Runner.close)
        self._remove_folder()

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
