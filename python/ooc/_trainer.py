"""ooc.Trainer: a training loop of ooc's own around a model."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
import os
import shutil
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ooc import _batches, _core, _processes
from ooc._arrays import (
    Array,
    Shape,
    as_floats,
    count_samples,
    is_tensor,
    take_all,
)
from ooc._errors import InputError, model_is_module, notify
from ooc._model import ModelFile
from ooc._options import check_backend, check_precision, read_budget
from ooc._progress import mean_loss
from ooc._runner import Plan, Runner
from ooc._summary import PlanSummary
from ooc._trainer_model import TrainerModel
from ooc._variant import Batch, Variant
from ooc._weights import WeightsReport, load_into, map_saved_weights
from ooc._worker import Result, Worker

if TYPE_CHECKING:
    import torch

    from ooc._torch_optimizer import TorchOptimizer

FilePath = str | os.PathLike[str]
OpSpec = str | Mapping[str, Any]


def _absolute(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path).absolute()


def _batch_sizes(sizes: Iterable[int]) -> list[int]:
    checked = [operator.index(size) for size in sizes]
    if not checked or not all(0 < size < 2**31 for size in checked):
        raise InputError(f"batch sizes must be numbers of samples, not {checked}.")
    return checked


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _choose_start(
    options: _core.Options, out: FilePath | None, resume: FilePath | bool | None, overwrite: bool
) -> None:
    if out is None and (resume is True or overwrite):
        raise InputError("resume=True and overwrite=True are about the folder in out. Name one.")
    if resume is True and overwrite:
        raise InputError("give either resume=True or overwrite=True, not both.")
    options.out = _absolute(out)
    if resume is True:
        options.earlier_run = _core.EarlierRun.resume
        checkpoint = Path(out or "") / "checkpoint.h5"
        options.resume = _absolute(checkpoint) if checkpoint.exists() else None
    elif resume:
        options.resume = _absolute(resume)
    if overwrite:
        options.earlier_run = _core.EarlierRun.overwrite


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
        precision: Literal["fp32", "bf16"] = "fp32",
        seed: int = 0,
        accumulate: int = 1,
        clip_grad_norm: float | None = None,
        frozen: Sequence[str] = (),
        trained: Sequence[str] = (),
        weights: FilePath | None = None,
        partial_weights: bool = False,
        resume: FilePath | bool | None = None,
        out: FilePath | None = None,
        overwrite: bool = False,
        checkpoint_minutes: float = 10,
        shares: Sequence[float] = (),
    ) -> None:
        check_backend(backend)
        if optimizer is not None and loss is None:
            raise InputError("an optimizer needs a loss. Give both, or neither just to predict.")
        self._is_alone = _processes.join() == 1
        options = _core.Options()
        options.shares = [float(share) for share in shares]
        options.backend, options.device = _core.Backend[backend], device
        options.allow_tf32 = bool(allow_tf32)
        options.spill_dir = _absolute(spill_dir or ".")
        _choose_start(options, out, resume, overwrite)
        budgets = (
            read_budget("device_memory", device_memory),
            read_budget("host_memory", host_memory),
        )

        context = contextvars.Context()
        context.run(model_is_module.set, not isinstance(model, str | os.PathLike))
        self._worker = Worker(context)
        self._turn = threading.RLock()  # Keeps the jobs of one call together.
        self._said: set[str] = set()
        self._make_folder(spill_dir)
        self._trains = optimizer is not None
        self._may_be_amid_step = False
        check_precision(precision)
        settings = self._read_optimizer(optimizer)
        self._gives_dict = isinstance(output, list | tuple)
        self._settings: dict[str, Any] = {
            "train": {
                "seed": seed,
                "accumulate": accumulate,
                "checkpoint_minutes": checkpoint_minutes,
                "precision": precision,
                **({} if clip_grad_norm is None else {"clip_grad_norm": clip_grad_norm}),
            },
            **({} if settings is None else {"optimizer": settings}),
        }
        score = weakref.WeakMethod(self._score)  # A cycle would keep a dropped trainer's memory.
        self._model = TrainerModel(
            loss=loss,
            output=output,
            settings=self._settings,
            optimizer=self._optimizer,
            trains=self._trains,
            score=lambda batch: score()(batch),  # type: ignore[misc]
            folder=self._folder,
            worker=self._worker,
            turn=self._turn,
        )
        weights = _absolute(weights)
        resumes = options.resume is not None
        if isinstance(model, str | os.PathLike):
            self._model.open_file(
                ModelFile(Path(model).absolute(), example, _names(frozen), _names(trained))
            )
            options.weights, options.partial_weights, weights = weights, bool(partial_weights), None
        elif frozen or trained:
            raise InputError("frozen and trained are for ONNX files. Use requires_grad_().")
        elif (
            weights is not None
            and not resumes
            and out is not None
            and weights.resolve().parent == Path(out).resolve()
        ):
            raise InputError(
                f"{weights} is in out, whose files this run replaces. Give another out."
            )
        else:
            if batch_size is not None:
                _batch_sizes([batch_size])
            weights = self._model.open_module(
                model, example, weights, bool(partial_weights), batch_size
            )
        if self._model.traced is not None:
            batch_size, other_batch_sizes = self._model.first.ports.example_size, ()

        step = _core.StepSpec()
        step.evaluation_outputs = [port.name for port in self._model.first.outputs]
        if self._trains and self._model.first.loss.function is not None:
            step.pauses_at = step.evaluation_outputs
        self._size_is_a_guess = batch_size is None
        usual = (self._model.first.ports.example_size or 1) if batch_size is None else batch_size
        plan = Plan((), *budgets).with_sizes(_batch_sizes([usual, *other_batch_sizes]))
        self._runner = Runner(self._model.first.graph, options, step, plan, self._folder)
        rates = self._call(self._first_plan)
        if self._optimizer is not None and resumes:
            self._optimizer.set_rates(rates)
        self._follows_schedule = "schedule" in (settings or {})
        if self._follows_schedule:
            with contextlib.suppress(InputError):  # Then only `fit` knows where it ends.
                self._call(lambda runner: runner.follow_schedule(0, 0))
        if weights is not None and not resumes:
            report = self.load_weights(weights, partial=partial_weights)
            if str(report):
                notify(f"{weights} was loaded in part. {report}")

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
        return None  # Its groups need the names of the exported parameters.

    def _first_plan(self, runner: Runner) -> list[float]:
        try:
            return runner.session.learning_rates()
        except InputError:
            if not self._size_is_a_guess or runner.plan.batch_sizes[0] != 1:
                raise
        # Batch norm may refuse one sample, and nobody has asked to train on one.
        runner.plan = runner.plan.with_sizes([2, *runner.plan.batch_sizes[1:]])
        return runner.session.learning_rates()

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
        return {port.name: port.outer_shape for port in self._model.first.ports.inputs}

    @property
    def outputs(self) -> dict[str, Shape]:
        """The shape of one sample of each of the model's outputs."""
        return {port.name: port.outer_shape for port in self._model.first.ports.outputs}

    @property
    def summary(self) -> PlanSummary:
        """What the current plan takes of each tier of memory."""

        def job(runner: Runner) -> PlanSummary:
            sizes = runner.plan.batch_sizes
            session = runner.use(self._model.first.graph, sizes[0], trains=True)
            return PlanSummary(**session.summary(), batch_sizes=sizes)

        return self._call(job)

    @property
    def epochs_done(self) -> int:
        """With those before a resumed checkpoint."""
        return self._call(lambda runner: runner.session.epochs_done())

    @property
    def steps_done(self) -> int:
        """Updates of the weights so far, with those before a resumed checkpoint."""
        return self._call(lambda runner: runner.session.steps_done())

    @property
    def learning_rate(self) -> float:
        """That of the next step, in the first group. With PyTorch's optimizer, it is that one's."""
        if self._optimizer is not None:
            return self._optimizer.current_rates()[0]
        return self._call(lambda runner: runner.session.learning_rates()[0])

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        rate = float(rate)

        def job(runner: Runner) -> list[float]:
            runner.set_learning_rate(rate)
            return runner.session.learning_rates()

        rates = self._call(job)
        self._follows_schedule = False
        if self._optimizer is not None:
            self._optimizer.set_rates(rates)

    def replan(
        self, *, device_memory: int | str | None = None, host_memory: int | str | None = None
    ) -> None:
        """Goes on under other budgets. If they are too small, the old ones stay."""
        given = {"device_memory": device_memory, "host_memory": host_memory}
        budgets: dict[str, Any] = {k: read_budget(k, v) for k, v in given.items() if v is not None}
        self._call(lambda runner: runner.replan(replace(runner.plan, **budgets)))

    def _plan_training(self, runner: Runner, variant: Variant, sizes: Sequence[int]) -> None:
        """Until the state has changed, it costs nothing to plan all sizes together afresh."""
        planned = runner.plan.batch_sizes
        if (
            variant is self._model.first
            and not runner.has_changed
            and not set(sizes) <= set(planned)
        ):
            replaces_guess = self._size_is_a_guess and planned[0] not in sizes
            together = [*sizes, *planned[1:]] if replaces_guess else [*planned, *sizes]
            runner.replan(runner.plan.with_sizes(together))
        self._size_is_a_guess = False
        for size in dict.fromkeys(sizes):
            runner.use(variant.graph, size, trains=True)

    def _require_optimizer(self) -> None:
        if not self._trains:
            raise InputError("this trainer has no optimizer. Make it with a loss and an optimizer.")

    def step(self, x: Any, y: Any = None) -> float:
        """Trains on one batch, and returns its loss."""
        self._require_optimizer()
        batch = self._model.take(x, y)
        function = batch.variant.loss.function
        with self._turn:
            feed = self._feeding(batch)
            if function is None:
                loss = self._call(lambda runner: feed(runner).step())
            else:
                self._call(feed)
                loss = self._step_through(function, batch)
        self._note_step()
        return loss

    def _feeding(
        self, batch: Batch, is_fed_ahead: bool = False
    ) -> Callable[[Runner], _core.Session]:
        """The job that makes a session ready to train on the batch."""
        if self._model.module is not None:
            self._model.module.check_unchanged()
        rates = None if self._optimizer is None else self._optimizer.current_rates()

        def job(runner: Runner) -> _core.Session:
            self._plan_training(runner, batch.variant, [batch.size])
            runner.has_changed = True
            if rates is not None:
                runner.session.set_learning_rates(rates)
            if not (is_fed_ahead and runner.session.take_next()):
                runner.feed(batch.arrays, batch.size)
            return runner.session

        return job

    def _note_step(self) -> None:
        if self._optimizer is not None:
            self._optimizer.note_step()
        self._may_be_amid_step = True

    def _step_through(self, function: Callable[..., Any], batch: Batch) -> float:
        """A step that pauses for the caller's loss, which runs on the caller's thread."""
        from ooc._torch_loss import differentiate

        ports = batch.variant.outputs

        def forward(runner: Runner) -> dict[str, Array]:
            runner.session.forward()
            return {port.name: port.give(runner.session.output(port.name)) for port in ports}

        weights = [] if self._model.module is None else list(self._model.module.learning.values())
        outputs = self._call(forward)
        loss, gradients = differentiate(function, outputs, self._gives_dict, batch.target, weights)

        def backward(runner: Runner) -> None:
            for port in ports:
                runner.session.feed_gradient(port.name, as_floats(port.take(gradients[port.name])))
            runner.session.report_loss(loss)
            runner.session.backward()

        self._call(backward)
        return loss

    def _train_on(self, loader: Iterable[Any]) -> Iterator[tuple[float, int]]:
        """The loss and size of each batch. The next one is loaded and fed while a step runs."""
        pairs = map(self._model.first.split, loader)
        if self._model.first.loss.function is not None:
            for x, y in pairs:
                yield self.step(x, y), self._model.take(x, y).size
            return
        batches: Iterator[Batch] = (self._model.take(x, y) for x, y in pairs)
        if self._model.traced is not None and self._is_alone and not self._may_be_amid_step:
            from ooc._traced_variants import joined

            batches = joined(batches, self._settings["train"]["accumulate"])
        batch, is_fed_ahead = next(batches, None), False
        while batch is not None:
            with self._turn:
                session = self._call(self._feeding(batch, is_fed_ahead))
                running = self._worker.begin(session.step)
            self._note_step()
            try:
                upcoming = next(batches, None)
                with self._turn:
                    is_fed_ahead = upcoming is not None and self._runner.feed_next(
                        upcoming.variant.graph, upcoming.arrays, upcoming.size
                    )
                    running.result()
            except Exception:
                running.result()  # A failed step comes first, and a good one is finished.
                raise
            yield running.result(), batch.size
            batch = upcoming

    def fit(
        self,
        loader: Iterable[Any],
        epochs: int = 1,
        *,
        validation: Iterable[Any] | None = None,
        verbose: bool = True,
    ) -> list[float]:
        """Trains on each `(x, y)` of the loader, and returns each epoch's mean loss."""
        self._require_optimizer()
        if not isinstance(epochs, int | np.integer):
            raise InputError("fit takes batches and a number of epochs, as in fit([(x, y)], 10).")
        if epochs > 1 and (isinstance(loader, Iterator) or isinstance(validation, Iterator)):
            raise InputError("an iterator lasts for one epoch. Give a DataLoader or a list.")
        if epochs <= 0:
            return []
        self._prepare_for(loader, int(epochs))
        verbose = verbose and _core.leads_processes()
        losses = []
        for epoch in range(epochs):
            label = f"Epoch {epoch + 1}/{epochs}" if verbose else None
            losses.append(mean_loss(self._train_on(loader), label))
            self._call(lambda runner: runner.ready_to_update().update())
            score = None if validation is None else self.evaluate(iter(validation))
            is_best = self.end_epoch(score)
            if label is not None and score is not None:
                print(f"{label}: validation loss {score:.4g}{' (best)' * is_best}", file=sys.stderr)
        self.finish()
        return losses

    def _prepare_for(self, loader: Iterable[Any], epochs: int) -> None:
        """Plans for the batches that can be foreseen, so that a fault shows at once."""
        is_foreseeable = self._model.traced is None  # A trace is made for a batch's values.
        sizes = {self._model.first: _batches.foreseen_sizes(loader) if is_foreseeable else []}
        for pair in loader if isinstance(loader, list) and is_foreseeable else ():
            batch = self._model.take(*self._model.first.split(pair))
            sizes.setdefault(batch.variant, []).append(batch.size)

        def job(runner: Runner) -> None:
            for variant, seen in sizes.items():
                if seen:
                    self._plan_training(runner, variant, seen)
            if self._follows_schedule:
                steps = -(-operator.length_hint(loader) // self._settings["train"]["accumulate"])
                session = runner.session
                last_step = session.steps_done() + epochs * steps if steps else 0
                runner.follow_schedule(session.epochs_done() + epochs, last_step)

        self._call(job)

    def end_epoch(self, validation_loss: float | None = None) -> bool:
        """For a loop of `step` calls. Returns whether the loss is the lowest so far."""
        self._require_optimizer()
        loss = None if validation_loss is None else float(validation_loss)
        self._may_be_amid_step = False
        return self._call(lambda runner: runner.ready_to_update().end_epoch(loss))

    def finish(self) -> None:
        """Saves the weights, a checkpoint and the report in `out`, if there is one."""
        self._pass_on_rates()
        self._call(lambda runner: runner.session.finish())

    def _pass_on_rates(self) -> None:
        if self._optimizer is not None:
            rates = self._optimizer.current_rates()
            self._call(lambda runner: runner.session.set_learning_rates(rates))

    def _parts(self, variant: Variant, batch: Mapping[str, Array]) -> Iterator[dict[str, Array]]:
        most = (
            count_samples(batch)
            if self._model.traced
            else max(self._runner.sizes_of(variant.graph))
        )
        for first in range(0, count_samples(batch), most):
            yield {name: array[first : first + most] for name, array in batch.items()}

    def _predict_part(self, variant: Variant, part: Mapping[str, Array]) -> dict[str, Array]:
        count = count_samples(part)

        def job(runner: Runner) -> dict[str, Array]:
            size = min(
                (size for size in runner.sizes_of(variant.graph) if size >= count), default=count
            )
            runner.use(variant.graph, size, trains=False)
            runner.feed(part, size)
            runner.session.evaluate()
            return {p.name: p.give(runner.session.output(p.name)[:count]) for p in variant.outputs}

        return self._call(job)

    def predict(self, x: Any) -> Any:
        """The output for any number of samples, in eval mode. Tensors give tensors."""
        if self._model.traced is None:
            variant = self._model.variant_for(x)
            batch = take_all(variant.ports.inputs, x)
        else:
            traced = self._model.take(x, None, "predict")
            variant, batch = traced.variant, traced.arrays
        count = count_samples(batch)
        results: dict[str, Any] = {
            port.name: np.empty((count, *port.outer_shape), np.float32) for port in variant.outputs
        }
        done = 0
        with self._turn:
            for part in self._parts(variant, batch):
                for name, array in self._predict_part(variant, part).items():
                    results[name][done : done + len(array)] = array
                done += count_samples(part)
        parts = x.values() if isinstance(x, Mapping) else x if isinstance(x, tuple | list) else [x]
        if any(map(is_tensor, parts)):
            results = {name: sys.modules["torch"].from_numpy(a) for name, a in results.items()}
        return results if self._gives_dict else results[variant.outputs[0].name]

    def _evaluate_part(
        self, variant: Variant, part: Mapping[str, Array], may_repeat: bool
    ) -> float:
        count = count_samples(part)

        def job(runner: Runner) -> float:
            fitting = [size for size in runner.sizes_of(variant.graph) if size % count == 0]
            size = min(fitting) if fitting and may_repeat else count
            runner.use(variant.graph, size, trains=False)
            runner.feed(part, size)
            loss = runner.session.evaluate()
            assert loss is not None, "every target has been fed"
            return loss

        return self._call(job)

    def _score(self, batch: Batch) -> float:
        return self._evaluate_part(batch.variant, batch.arrays, may_repeat=False)

    def _evaluate_batch(self, x: Any, y: Any) -> Iterator[tuple[float, int]]:
        if (function := self._model.first.loss.function) is not None:
            from ooc._torch_loss import evaluate

            outputs = self.predict(x)
            yield (
                evaluate(function, outputs, y),
                len(next(iter(outputs.values())) if self._gives_dict else outputs),
            )
            return
        batch = self._model.take(x, y, "score")
        variant = batch.variant
        is_mean = variant.loss.is_mean_of_samples(batch.arrays)
        for part in self._parts(variant, batch.arrays) if is_mean else [batch.arrays]:
            yield self._evaluate_part(variant, part, may_repeat=is_mean), count_samples(part)

    def evaluate(self, x: Any, y: Any = None) -> float:
        """The mean loss in eval mode: of the samples x and y, or of all batches of a loader x."""
        if not self._model.first.loss.terms and self._model.first.loss.function is None:
            raise InputError("this trainer has no loss. Make it with one.")
        is_loader = y is None and not (hasattr(x, "shape") or isinstance(x, tuple | Mapping))
        pairs = map(self._model.first.split, x) if is_loader else [(x, y)]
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
        return weights if self._model.module is None else self._model.module.complete(weights)

    def write_back(self) -> None:
        """Copies the weights and the running statistics into the module, in place."""
        if self._model.module is None:
            raise InputError('this model came from a file. Use save("trained.onnx").')
        self._model.module.assign(self._current_weights())

    def save(self, path: FilePath) -> None:
        """Writes the weights as .safetensors, or the whole model as .onnx."""
        target = Path(path).absolute()
        if target.suffix not in (".safetensors", ".onnx"):
            raise InputError(f"{path}: the name must end in .safetensors or .onnx.")
        if self._model.module is not None and target.suffix == ".safetensors":
            return _core.write_once(
                target, functools.partial(self._model.module.save, self._current_weights(), target)
            )
        if self._model.traced is not None:
            raise InputError(
                f"{path}: a traced module has no ONNX form. Call write_back(), and export it."
            )
        self._call(lambda runner: runner.session.save_weights(target))

    def save_pretrained(self, folder: FilePath, **options: Any) -> None:
        """Calls the module's own `save_pretrained`, with the current weights in it."""
        if self._model.module is None:
            raise InputError('this model came from a file. Use save("trained.onnx").')
        save, weights = self._model.module.save_pretrained, self._current_weights()
        target = Path(folder).absolute()
        _core.write_once(target, lambda: save(weights, target, **options))

    def load_weights(self, path: FilePath, *, partial: bool = False) -> WeightsReport:
        """From safetensors or a checkpoint. With `partial`, only what fits by name and shape."""
        given = Path(path).absolute()
        renamed, rest = self._folder / "renamed.safetensors", self._folder / "rest.safetensors"

        def job(runner: Runner) -> WeightsReport:
            session, source, unused = runner.session, given, {}
            try:
                if self._model.module is not None:
                    source = self._model.module.under_own_names(given, renamed)
                    unused = self._model.module.set_aside(source, session.parameter_names(), rest)
                runner.has_changed = True
                report = load_into(session, rest if rest.exists() else source, partial)
            except InputError as error:
                message = str(error).replace(str(rest), str(given))
                raise InputError(message.replace(str(renamed), str(given))) from None
            finally:
                rest.unlink(missing_ok=True)
                renamed.unlink(missing_ok=True)
            if self._model.module is not None:
                self._model.module.note_loaded(unused)
            return report

        return self._call(job)

    def save_checkpoint(self, path: FilePath) -> None:
        """Writes the weights and the optimizer's state, for `Trainer(..., resume=path)`."""
        target = Path(path).absolute()
        self._pass_on_rates()
        self._call(lambda runner: runner.save_checkpoint(target))

    def close(self) -> None:
        """Releases the memory and the disk now, and not only when the trainer is collected."""
        self._call(Runner.close)
        self._remove_folder()

    def __enter__(self) -> Trainer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
