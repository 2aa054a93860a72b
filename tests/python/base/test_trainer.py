"""ooc.Trainer on NumPy arrays, with no PyTorch."""

import os
import re
import signal
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from models import floats, node, save_model, segmenter

import ooc

X = floats(4, 3, 32, 32)
Y = X.argmax(1)


def make_trainer(x=X, classes=3, **arguments):
    onnx.save(segmenter(classes), "net.onnx")
    settings = {"loss": "cross_entropy", "optimizer": {"op": "adam", "lr": 0.05}}
    return ooc.Trainer("net.onnx", x, **(settings | arguments))


def assert_same_weights(a, b, tolerance=0):
    assert a.state_dict().keys() == b.state_dict().keys()
    for name, values in a.state_dict().items():
        np.testing.assert_allclose(values, b.state_dict()[name], 0, tolerance, err_msg=name)


def test_the_smallest_budget_gives_the_same_training():
    with pytest.raises(ooc.BudgetError, match=r'device_memory="\d+KiB"') as refusal:
        make_trainer(device_memory=1000)
    small = make_trainer(device_memory=re.search(r'="(\w+)"', str(refusal.value))[1])
    large = make_trainer(device_memory="unlimited")
    assert small.summary.device_bytes < large.summary.device_bytes / 4
    losses = large.fit([(X, Y)] * 5, epochs=4, verbose=False)
    assert small.fit([(X, Y)] * 5, epochs=4, verbose=False) == pytest.approx(losses, 1e-3)
    assert losses[-1] < losses[0] / 2
    assert large.steps_done == 20


def test_a_new_batch_size_or_budget_keeps_the_optimizers_state():
    planned, surprised = make_trainer(other_batch_sizes=[3]), make_trainer()
    for trainer in (planned, surprised):
        trainer.step(X, Y)
        trainer.step(X[:3], Y[:3])
    with pytest.raises(ooc.BudgetError):
        surprised.replan(device_memory=1000)
    assert surprised.step(X, Y) == pytest.approx(planned.step(X, Y), 1e-6)
    assert_same_weights(planned, surprised, 1e-6)


def test_a_checkpoint_resumes_to_the_bit():
    first = make_trainer()
    first.learning_rate = 0.01
    first.step(X, Y)
    first.save_checkpoint("state.h5")
    second = make_trainer(resume="state.h5")
    assert (second.steps_done, second.learning_rate) == (1, 0.01)
    assert second.step(X, Y) == first.step(X, Y)
    assert_same_weights(first, second)


def test_prediction_and_evaluation_take_any_number_of_samples():
    trainer = make_trainer()
    x = floats(7, 3, 32, 32)
    logits = trainer.predict(x)
    np.testing.assert_allclose(trainer.predict(x[5:6].astype(float)), logits[5:6], atol=1e-5)
    shares = np.exp(logits).max(1) / np.exp(logits).sum(1)
    assert trainer.evaluate(x, logits.argmax(1)) == pytest.approx(-np.log(shares).mean(), 1e-5)
    assert trainer.steps_done == 0


def test_a_new_head_takes_the_rest_of_the_weights():
    pretrained = make_trainer()
    pretrained.step(X, Y)
    pretrained.save("old.safetensors")
    trainer = make_trainer(classes=5)
    with pytest.raises(ooc.InputError, match=r"head\.bias"):
        trainer.load_weights("old.safetensors")
    report = trainer.load_weights("old.safetensors", partial=True)
    assert report == ooc.WeightsReport([], [], ["head.bias", "head.weight"])
    assert np.array_equal(trainer.state_dict()["n.mean"], pretrained.state_dict()["n.mean"])


@pytest.mark.parametrize(
    "x, y, message",
    [
        (X[:, :2], Y, r"\[N, 3, 32, 32\], not \[4, 2, 32, 32\]"),
        (X, Y[:3], "same number of samples"),
        (X, Y + 1, "label 3"),
        (X, Y + 0.5, r"\.5"),
        (X, None, "an array for each"),
        ("x.png", Y, "real numbers"),
        (X * np.nan, Y, '"x" holds nan'),
    ],
)
def test_a_bad_batch_changes_nothing(x, y, message):
    trainer, untouched = make_trainer(), make_trainer()
    with pytest.raises(ooc.InputError, match=message):
        trainer.step(x, y)
    assert trainer.step(X, Y) == untouched.step(X, Y)
    assert_same_weights(trainer, untouched)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"device_memory": "lots"}, "device_memory: "),
        ({"loss": "crossentropy"}, "cross_entropy"),
        ({"optimizer": {"op": "adam", "rate": 1}}, '"rate"'),
        ({"frozen": ["stem.wieght"]}, "stem.weight"),
        ({"output": "logits"}, r"It has \['y'\]"),
        ({"x": None}, "Give an example"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    with pytest.raises(ooc.InputError, match=message):
        make_trainer(**arguments)


def test_a_loss_that_overflows_is_a_run_error():
    trainer = make_trainer(loss="mse")
    with pytest.raises(ooc.RunError, match="loss"):
        trainer.step(X, X * 1e30)
    assert_same_weights(trainer, make_trainer())


def test_a_loss_on_a_softmax_is_warned_of_with_its_remedy():
    onnx.save(segmenter(ending="Softmax"), "softmax.onnx")
    with pytest.warns(ooc.Notice, match='as its "input": "head"'):
        ooc.Trainer("softmax.onnx", X, loss="cross_entropy")
    mended = ooc.Trainer("softmax.onnx", X, loss={"op": "cross_entropy", "input": "head"})
    assert mended.evaluate(X, Y) == make_trainer().evaluate(X, Y)


def test_closing_leaves_no_files():
    os.mkdir("spill")
    with make_trainer(spill_dir="spill") as trainer:
        trainer.step(X, Y)
    assert os.listdir("spill") == []
    with pytest.raises(ooc.InputError, match="closed"):
        trainer.step(X, Y)


def test_pytorch_is_not_imported():
    onnx.save(segmenter(size=(8, 8)), "net.onnx")
    script = (
        "import ooc, sys, numpy; x = numpy.ones((2, 3, 8, 8));"
        "ooc.Trainer('net.onnx', loss='mse', optimizer='sgd').fit([(x, x)]);"
        "print(sorted({'torch', 'onnx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_ctrl_c_from_another_thread_leaves_a_whole_step():
    """That thread can only run during the step if the step has released the GIL."""
    nodes = [node("Conv", [f"x{i}", "w"], [f"x{i + 1}"], pads=[1] * 4) for i in range(12)]
    path = save_model(nodes, {"x0": [1, 64, 96, 96]}, {"w": floats(64, 64, 3, 3) / 24}, ["x12"])
    x = floats(1, 64, 96, 96)
    whole, interrupted = (ooc.Trainer(path, loss="mse", optimizer="sgd") for _ in range(2))
    whole.step(x, x)

    is_fed = threading.Event()

    def watch(frame, event, _):
        if (event, frame.f_code.co_name) == ("return", "feed"):
            is_fed.set()

    def interrupt():
        is_fed.wait()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Thread(target=interrupt).start()
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now a thread gives up the GIL only of its own accord.
    threading.setprofile(watch)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted.step(x, x)
        assert interrupted._worker._busy.locked()
    finally:
        threading.setprofile(None)
        sys.setswitchinterval(usual_interval)
    assert interrupted.steps_done == 1
    assert_same_weights(whole, interrupted)
