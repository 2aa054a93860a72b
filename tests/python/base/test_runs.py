"""What ooc.Trainer shares with ooc-run: the folder, schedules, groups and changing sizes."""

import csv
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import floats, segmenter

import ooc
from ooc import _core

X = floats(4, 3, 16, 16)
Y = X.argmax(1)


def make_trainer(x=X, **arguments):
    onnx.save(segmenter(), "net.onnx")
    settings = {"loss": "cross_entropy", "optimizer": {"op": "adam", "lr": 0.05}}
    return ooc.Trainer("net.onnx", x, **(settings | arguments))


def rows():
    return list(csv.DictReader(Path("run/metrics.csv").read_text().splitlines()))


def test_a_run_in_a_folder_resumes_with_its_schedule_and_the_same_bits():
    optimizer = {"op": "sgd", "lr": 0.4, "schedule": {"op": "step", "step_size": 1, "gamma": 0.5}}
    batches = [(X, Y), (-X, Y)]
    unbroken = make_trainer(optimizer=optimizer)
    unbroken.fit(batches, 3, verbose=False)
    for total in (1, 3):
        with make_trainer(optimizer=optimizer, out="run", resume=True) as trainer:
            with pytest.raises(ooc.InputError, match="another run .* choose another with out"):
                make_trainer(out="run")
            trainer.fit(batches, total - trainer.epochs_done, validation=[(X, Y)], verbose=False)
            weights = trainer.state_dict()
    np.testing.assert_equal(weights, unbroken.state_dict())
    assert [float(row["lr"]) for row in rows()] == [0.4, 0.4, 0.2, 0.2, 0.1, 0.1]
    scores = [float(row["val_loss"]) for row in rows()[1::2]]
    best = make_trainer(weights="run/best.safetensors")
    assert best.evaluate(X, Y) == pytest.approx(min(scores))
    assert "Validation loss" in Path("run/report.html").read_text()
    with pytest.raises(ooc.InputError, match="resume=True to go on .* overwrite=True"):
        make_trainer(out="run")


def test_fit_tells_a_cosine_schedule_where_it_ends_across_a_new_budget():
    schedule = {"op": "cosine", "interval": "step"}
    trainer = make_trainer(optimizer={"op": "sgd", "lr": 1, "schedule": schedule}, out="run")

    class Loader:
        def __len__(self):
            return 2

        def __iter__(self):
            yield X, Y
            trainer.replan(device_memory="1MiB")
            yield X, Y

    trainer.fit(Loader(), 2, verbose=False)
    expected = (1 + np.cos(np.pi * np.arange(4) / 4)) / 2
    assert [float(row["lr"]) for row in rows()] == pytest.approx(expected)


def test_new_sizes_write_no_checkpoint_and_train_as_resumed_trainers_do(monkeypatch):
    batches = [floats(*shape) for shape in [(4, 3, 16, 16), (2, 3, 8, 24), (3, 3, 16, 16)] * 2]
    expected = []
    for x in batches:
        with make_trainer(x, resume="saved.h5" if expected else None) as fresh:
            expected.append(fresh.step(x, x.argmax(1)))
            fresh.save_checkpoint("saved.h5")
    trainer = make_trainer()
    monkeypatch.setattr(_core.Session, "save_checkpoint", None)
    assert [trainer.step(x, x.argmax(1)) for x in batches] == pytest.approx(expected, 1e-5)
    assert trainer.predict(floats(5, 3, 12, 8)).shape == (5, 3, 12, 8)


def test_fit_loads_the_next_batch_while_a_step_runs(monkeypatch):
    trainer, asked = make_trainer(), threading.Event()
    step = _core.Session.step

    def waits_for_the_loader(session):
        assert asked.wait(10)
        return step(session)

    def loader():
        yield X, Y
        asked.set()
        yield -X, Y

    plain = make_trainer()
    expected = np.mean([plain.step(X, Y), plain.step(-X, Y)])
    monkeypatch.setattr(_core.Session, "step", waits_for_the_loader)
    assert trainer.fit(loader(), verbose=False) == [expected]


def test_a_bad_batch_comes_after_the_step_before_it():
    trainer = make_trainer()
    with pytest.raises(ooc.InputError, match="label 7"):
        trainer.fit(iter([(X, Y), (X, Y + 7 * (Y == 0))]), verbose=False)
    assert trainer.steps_done == 1
