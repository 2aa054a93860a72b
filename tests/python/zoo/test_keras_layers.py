"""What Keras's exporter makes of common layers, against Keras's own training."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import ooc

RATE = 0.1


def chain(shape, *parts):
    return keras.Sequential([keras.Input(shape), *parts])


def unet():
    image = keras.Input((None, None, 3))
    fine = layers.Conv2D(4, 3, padding="same", activation="relu")(image)
    coarse = layers.Conv2D(8, 3, padding="same")(layers.MaxPooling2D()(fine))
    grown = layers.Conv2DTranspose(4, 2, strides=2, padding="same")(coarse)
    joined = layers.Concatenate()([fine, grown, layers.UpSampling2D(2, None, "bilinear")(coarse)])
    return keras.Model(image, layers.Conv2D(3, 1, activation="softmax")(joined))


MODELS = {
    "grey classifier": lambda: chain(
        (12, 16, 1),
        layers.Conv2D(8, 3),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dense(8, activation="gelu"),
        layers.Dense(3, activation="softmax"),
    ),
    "norms": lambda: chain(
        (12, 16, 3),
        layers.Rescaling(0.5, -1),
        layers.SeparableConv2D(8, 3, strides=2, padding="same"),
        layers.GroupNormalization(2),
        layers.ZeroPadding2D(((0, 1), (2, 0))),
        layers.Dense(6, activation="swish"),
        layers.LayerNormalization(),
        layers.Cropping2D(1),
    ),
    "signal": lambda: chain(
        (16, 3), layers.Conv1D(4, 3, padding="causal"), layers.GlobalAveragePooling1D()
    ),
    "unet": unet,
}


def export(model, x):
    model(x)
    model.export("net.onnx", format="onnx")
    return "net.onnx"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODELS)
def test_a_step_matches_keras(name):
    keras.utils.set_random_seed(0)
    model = MODELS[name]()
    for w in model.trainable_weights:
        w.assign_add(1e-6 * keras.random.normal(w.shape))
    shape = [size or usual for size, usual in zip(model.input_shape[1:], (12, 16, 3), strict=False)]
    x = np.random.default_rng(0).random((4, *shape), np.float32)
    trainer = ooc.Trainer(export(model, x), x, loss="mse", optimizer={"op": "sgd", "lr": RATE})
    before = model(x).numpy()
    np.testing.assert_allclose(trainer.predict(x), before, atol=1e-5)
    y = np.random.default_rng(1).random(before.shape, np.float32)
    trainer.step(x, y)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    keras.optimizers.SGD(RATE).apply(tape.gradient(loss, model.weights), model.weights)
    after = model(x).numpy()
    assert np.linalg.norm(trainer.predict(x) - after) < 1e-3 * np.linalg.norm(after - before)


def test_a_normalization_that_the_export_loses_is_refused():
    model = chain((8, 8, 3), layers.Normalization(mean=[1, 2, 3], variance=[4, 5, 6]))
    with pytest.raises(ooc.InputError, match="Use Rescaling"):
        ooc.Trainer(export(model, np.zeros((1, 8, 8, 3), np.float32)))


def test_what_the_export_loses_is_reported():
    norm = layers.BatchNormalization()
    model = chain((8, 8, 3), layers.Conv2D(4, 3, use_bias=False), norm, layers.Dense(2))
    norm.set_weights(np.random.default_rng(0).random((4, 4)))
    with pytest.warns(ooc.Notice) as notices:
        ooc.Trainer(export(model, np.zeros((1, 8, 8, 3), np.float32)))
    said = " ".join(str(notice.message) for notice in notices)
    assert "folded batch norms" in said
    assert "drops every bias" in said
