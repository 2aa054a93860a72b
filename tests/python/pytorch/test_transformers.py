"""Models of `transformers` and `peft`, unchanged. tests/python/zoo has all the families."""

import copy
import json
from pathlib import Path

import peft
import pytest
import torch
import transformers as hf
from families import (
    assert_same_changes,
    compare_onnx_training,
    compare_training,
    gpt2,
    llama,
    make,
    mistral,
    pytorch_step,
    sgd,
    tokens,
)

import ooc


def one_layer(**settings):
    return make(lambda: llama(num_hidden_layers=1, **settings))[0]


def test_training_matches_pytorchs():
    compare_training(*make(mistral))


def test_an_onnx_file_trains_as_its_module_does():
    compare_onnx_training(one_layer(), tokens, opset=23)


@pytest.mark.parametrize("dtype, has_lora", [(torch.bfloat16, True), (torch.float16, False)])
def test_a_model_on_the_meta_device_trains_from_its_shards_and_is_saved_for_loading(
    dtype, has_lora
):
    one_layer().to(dtype).save_pretrained("base", max_shard_size="12KB")
    assert len(list(Path("base").glob("*.safetensors"))) > 1
    with torch.device("meta"):
        model = hf.AutoModelForCausalLM.from_config(hf.AutoConfig.from_pretrained("base"))
        if has_lora:
            model = peft.get_peft_model(
                model,
                peft.LoraConfig(r=2, target_modules="all-linear", modules_to_save=["lm_head"]),
            )

    def loaded(folder):
        base = hf.AutoModelForCausalLM.from_pretrained(
            "base" if has_lora else folder, dtype=torch.float32
        )
        return peft.PeftModel.from_pretrained(base, folder, is_trainable=True) if has_lora else base

    settings = {
        "loss": "model",
        "optimizer": {"op": "sgd", "lr": 0.01, "momentum": 0.9},
        "weights": "base",
    }
    batch = tokens()
    trainer = ooc.Trainer(model, batch, device_memory="64KiB", **settings)
    trainer.save_pretrained("before")
    twin = loaded("before")
    start, optimizer = copy.deepcopy(twin.state_dict()), sgd(twin)
    for _ in range(2):
        assert trainer.step(batch) == pytest.approx(pytorch_step(twin, optimizer, batch), 1e-5)
    trainer.save_checkpoint("run.h5")
    if has_lora:
        assert all("lora_" in name or "lm_head" in name for name in trainer.state_dict())
        assert b'embed_tokens.weight\\"":"checksum' in Path("run.h5").read_bytes()

    trainer = ooc.Trainer(model, batch, resume="run.h5", **settings)
    assert trainer.step(batch) == pytest.approx(pytorch_step(twin, optimizer, batch), 1e-5)
    trainer.save_pretrained("after")
    assert_same_changes(start, loaded("after").state_dict(), twin.state_dict())
    trainer.load_weights("before")
    assert trainer.evaluate(batch) == pytest.approx(loaded("before")(**batch).loss.item(), 1e-5)


def test_files_that_do_not_fit_are_named():
    one_layer().save_pretrained("base")
    with torch.device("meta"):
        model = hf.LlamaForSequenceClassification(hf.AutoConfig.from_pretrained("base"))
    with pytest.raises(ooc.InputError, match="on the meta device. Name its file or folder"):
        ooc.Trainer(model, tokens(), loss="model")
    with pytest.raises(ooc.InputError, match=r"Missing \(1\): score.weight.*partial_weights=True"):
        ooc.Trainer(model, tokens(), loss="model", weights="base")
    with torch.device("meta"):
        shorter = hf.LlamaModel(hf.AutoConfig.from_pretrained("base", num_hidden_layers=0))
    with pytest.warns(ooc.Notice, match=r"Unexpected \(9\): model.layers.0"):
        ooc.Trainer(shorter, {"input_ids": tokens()["input_ids"]}, weights="base")
    Path("base/model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"a": "lost.safetensors"}})
    )
    with pytest.raises(ooc.InputError, match=r"lost\.safetensors"):
        ooc.Trainer(model, tokens(), loss="model", weights="base")


def test_changing_lengths_share_plans_and_give_the_unpadded_losses(monkeypatch):
    model = one_layer()
    twin, exports = copy.deepcopy(model), []
    optimizer, export = sgd(twin), torch.export.export
    monkeypatch.setattr(
        torch.export, "export", lambda *a, **k: exports.append(0) or export(*a, **k)
    )
    trainer = ooc.Trainer(model, tokens(20), loss="model", optimizer=sgd(model))
    for length in (20, 27, 23, 32, 30, 20, 25):
        batch = tokens(length)
        assert trainer.step(batch) == pytest.approx(pytorch_step(twin, optimizer, batch), 1e-5)
    assert len(exports) == 4  # The example, one padded length, and two to check the padding once.
    del batch["labels"]
    torch.testing.assert_close(
        trainer.predict(batch), twin.eval()(**batch).logits, rtol=1e-4, atol=1e-5
    )


class Averaging(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(150, 4)

    def forward(self, input_ids, **_):
        return {"loss": self.table(input_ids).mean()}


def test_a_model_that_padding_would_change_is_not_padded():
    model, batch = Averaging(), tokens(9)
    trainer = ooc.Trainer(model, tokens(), loss="model", optimizer="sgd")
    with pytest.warns(ooc.Notice, match="Padding a batch changes this model's loss"):
        assert trainer.step(batch) == pytest.approx(model(**batch)["loss"].item(), 1e-5)
    trainer = ooc.Trainer(model, {**tokens(), "targets": torch.ones(2, 24)}, loss="model")
    with pytest.warns(ooc.Notice, match='does not know how to pad "targets"'):
        trainer.evaluate({**batch, "targets": torch.ones(2, 9)})


def test_bad_batches_are_named_and_change_nothing():
    model, _ = make(gpt2)
    trainer, batch = ooc.Trainer(model, tokens(), loss="model", optimizer="sgd"), tokens()
    for change, message in [
        (
            {"input_ids": batch["input_ids"] + 149},
            r'"input_ids" gives \d+, but .*wte" has the entries 0 to 149',
        ),
        ({"labels": batch["labels"] - 200}, '"labels" gives .* 0 to 149, and -100 for none'),
        ({"labels": None}, "returns no loss"),
    ]:
        with pytest.raises(ooc.InputError, match=message):
            trainer.step(batch | change)
    assert trainer.steps_done == 0
    assert trainer.step(batch) == pytest.approx(model(**batch).loss.item(), 1e-5)


def test_fit_runs_a_steps_batches_in_one_pass_over_the_weights():
    model = one_layer(hidden_size=64)
    twin, batches = copy.deepcopy(model), [tokens(8) for _ in range(3)]
    start, optimizer = copy.deepcopy(model.state_dict()), sgd(twin)
    trainer = ooc.Trainer(model, batches[0], loss="model", optimizer=sgd(model), accumulate=2)
    losses = []
    for step in (batches[:2], batches[2:]):
        optimizer.zero_grad()
        for batch in step:
            loss = twin(**batch).loss
            (loss / len(step)).backward()
            losses.append(loss.item())
        optimizer.step()
    assert trainer.fit(batches, verbose=False) == pytest.approx([sum(losses) / 3], 1e-5)
    assert len(trainer._runner._sizes_of_other_graphs) == 1  # The two batches that were joined.
    trainer.write_back()
    assert_same_changes(start, model.state_dict(), twin.state_dict())


def test_accumulation_survives_an_evaluation_and_bf16_stays_close():
    model = one_layer()
    twin, batches = copy.deepcopy(model), [tokens() for _ in range(3)]
    start, optimizer = copy.deepcopy(model.state_dict()), sgd(twin)
    trainer = ooc.Trainer(
        model, batches[0], loss="model", optimizer=sgd(model), accumulate=4, precision="bf16"
    )
    for batch in batches:
        loss = twin(**batch).loss
        (loss / 3).backward()
        assert 0 < abs(trainer.step(batch) / loss.item() - 1) < 1e-3
    optimizer.step()
    assert trainer.evaluate(batch) == pytest.approx(loss.item(), 1e-3)
    trainer.end_epoch()
    trainer.write_back()
    assert_same_changes(start, model.state_dict(), twin.state_dict(), share=0.03)
