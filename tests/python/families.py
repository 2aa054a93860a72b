"""Small models of each family, made from configurations, and comparisons with PyTorch."""

import copy
import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from models import ooc_run
from torch import nn

import ooc

BACKEND = os.environ.get("OOC_TEST_BACKEND", "cpu")
TEXT = {"vocab_size": 150, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = {**TEXT, "intermediate_size": 72, "num_key_value_heads": 2}


def tokens(length=24, samples=2, pads_left=False):
    """The first sample is shorter, and padded."""
    ids = torch.randint(3, 150, (samples, length))
    mask = torch.ones_like(ids)
    mask[0, slice(0, 5) if pads_left else slice(-5, None)] = 0
    return {"input_ids": ids, "attention_mask": mask, "labels": ids.masked_fill(mask == 0, -100)}


def pixels(side):
    return {"pixel_values": torch.randn(2, 3, side, side), "labels": torch.randint(0, 2, (2,))}


def llama(**settings):
    config = hf.LlamaConfig(**{**DECODER, "tie_word_embeddings": True, **settings})
    return hf.LlamaForCausalLM(config), tokens, ["q_proj", "v_proj", "down_proj"]


def qwen2():
    model = hf.Qwen2ForCausalLM(hf.Qwen2Config(**DECODER))
    return model, lambda: tokens(pads_left=True), ["k_proj", "gate_proj"]


def mistral():
    return hf.MistralForCausalLM(hf.MistralConfig(**DECODER, sliding_window=7)), tokens, ["o_proj"]


def gpt2():
    still = {
        "resid_pdrop": 0,
        "embd_pdrop": 0,
        "attn_pdrop": 0,
        "bos_token_id": 1,
        "eos_token_id": 1,
    }
    config = hf.GPT2Config(vocab_size=150, n_embd=32, n_layer=2, n_head=4, n_positions=64, **still)
    return hf.GPT2LMHeadModel(config), tokens, ["c_attn"]


def bert():
    still = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    model = hf.BertForMaskedLM(hf.BertConfig(**TEXT, intermediate_size=48, **still))
    return model, tokens, ["query", "value"]


def t5():
    sizes = {
        "vocab_size": 150,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 48,
        "num_layers": 2,
        "num_heads": 4,
    }
    config = hf.T5Config(**sizes, dropout_rate=0, decoder_start_token_id=0)

    def batch():
        return {**tokens(), "labels": tokens(12)["labels"]}

    return hf.T5ForConditionalGeneration(config), batch, ["q", "v"]


def vit():
    sizes = {key: value for key, value in TEXT.items() if key != "vocab_size"}
    config = hf.ViTConfig(**sizes, intermediate_size=48, image_size=32, patch_size=8)
    return hf.ViTForImageClassification(config), lambda: pixels(32), r".*(query|q_proj)"


def swin():
    sizes = {"embed_dim": 16, "depths": [2, 2], "num_heads": [2, 4], "window_size": 4}
    config = hf.SwinConfig(**sizes, image_size=32, patch_size=2, drop_path_rate=0)
    return hf.SwinForImageClassification(config), lambda: pixels(32), r".*(query|q_proj)"


def whisper():
    sizes = {"vocab_size": 150, "d_model": 32, "num_mel_bins": 10, "max_source_positions": 20}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 48}
    ids = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}

    def batch():
        return {"input_features": torch.randn(2, 10, 40), "labels": tokens(12)["labels"]}

    model = hf.WhisperForConditionalGeneration(hf.WhisperConfig(**sizes, **ids))
    return model, batch, ["q_proj", "v_proj"]


class Denoising(nn.Module):
    def __init__(self, unet):
        super().__init__()
        self.unet = unet

    def forward(self, noise, **inputs):
        return nn.functional.mse_loss(self.unet(**inputs).sample, noise)


def unet():
    import diffusers

    model = diffusers.UNet2DConditionModel(
        block_out_channels=(16, 32),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=12,
        attention_head_dim=4,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    )

    def batch():
        return {
            "sample": torch.randn(2, 4, 8, 8),
            "noise": torch.randn(2, 4, 8, 8),
            "timestep": torch.randint(0, 1000, (2,)),
            "encoder_hidden_states": torch.randn(2, 7, 12),
        }

    return Denoising(model), batch, ["to_q", "to_v", "conv1"]


FAMILIES = [llama, qwen2, mistral, gpt2, bert, t5, vit, swin, whisper, unet]


def make(family, has_lora=False):
    """The model, and a function that draws a batch."""
    torch.manual_seed(0)
    model, draw, targets = family()
    if has_lora:
        import peft

        config = peft.LoraConfig(r=4, target_modules=targets, init_lora_weights=False)
        model = peft.get_peft_model(model, config)
    return model.train(), draw


def sgd(model):
    return torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.01, momentum=0.9)


def pytorch_step(model, optimizer, batch):
    optimizer.zero_grad()
    result = model(**batch)
    loss = getattr(result, "loss", result)
    loss.backward()
    optimizer.step()
    return loss.item()


def assert_same_changes(start, ours, theirs, share=1e-3):
    """Each weight is within a share of its own change, or within the rounding of its value."""
    for name, wanted in theirs.items():
        change = (wanted - start[name]).abs().max()
        bound = share * change + 2e-6 * max(wanted.abs().max(), 0.02)
        assert (ours[name] - wanted).abs().max() <= bound, name


def compare_training(model, draw, check_weights=assert_same_changes):
    """Three steps in core, three in a tight budget and three at the floor."""
    twin, start = copy.deepcopy(model), copy.deepcopy(model.state_dict())
    theirs = sgd(twin)
    trainer = ooc.Trainer(model, draw(), loss="model", optimizer=sgd(model), backend=BACKEND)
    whole, least = trainer.summary.in_core_bytes, trainer.summary.minimum_device_bytes
    assert trainer.summary.backend == BACKEND
    for budget in (whole, int((whole * least) ** 0.5), least):
        trainer.replan(device_memory=budget)
        assert trainer.summary.device_bytes <= budget
        for batch in (draw() for _ in range(3)):
            assert trainer.step(batch) == pytest.approx(pytorch_step(twin, theirs, batch), 1e-5)
    trainer.write_back()
    check_weights(start, model.state_dict(), twin.state_dict())


class Prediction(nn.Module):
    """Takes its inputs in order, and gives one tensor."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = getattr(model, "unet", model), names

    def forward(self, *inputs):
        cache = {"use_cache": False} if getattr(self.model.config, "use_cache", False) else {}
        return self.model(**dict(zip(self.names, inputs, strict=True)), **cache)[0]


def compare_onnx_training(model, draw, opset=None):
    """Through `ooc-run`, for three steps on one batch at a third of the memory."""
    batch = {name: x for name, x in draw().items() if name not in ("labels", "noise")}
    if getattr(getattr(model, "config", None), "is_encoder_decoder", False):
        batch["decoder_input_ids"] = tokens(12)["input_ids"]
    model, inputs = Prediction(model, list(batch)), tuple(batch.values())
    torch.onnx.export(
        model, inputs, "net.onnx", input_names=list(batch), opset_version=opset, optimize=False
    )
    target = torch.randn_like(model(*inputs))
    arrays = {**batch, "target": target.transpose(1, 2) if target.ndim == 3 else target}
    for name, x in arrays.items():
        np.save(name, x.numpy())
    frozen = [name for name, p in model.named_parameters() if not p.requires_grad]
    graph = {
        "model": {"file": "net.onnx", "frozen": frozen},
        "inputs": {
            name: {"shape": x.shape[1:], **({} if x.is_floating_point() else {"classes": 1000})}
            for name, x in arrays.items()
        },
        "loss": {"op": "mse", "target": "target"},
        "optimizer": {"op": "sgd", "lr": 0.5},
        "data": {"train": {name: f"{name}.npy" for name in arrays}},
        "train": {"batch_size": 2},
    }
    Path("net.json").write_text(json.dumps(graph))
    plan = subprocess.check_output([sys.executable, "-m", "ooc", "plan", "net.json", "--json"])
    whole = json.loads(plan)["in_core_bytes"]
    ooc_run("net.json", "--steps", "3", "--out", "run", "--device-memory", str(whole // 3))

    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    for row in csv.DictReader(Path("run/metrics.csv").read_text().splitlines()):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(*inputs), target)
        loss.backward()
        optimizer.step()
        assert float(row["loss"]) == pytest.approx(loss.item(), 2e-5)
    assert row["step"] == "3"


def on_the_stand_in(tests):
    """A test that runs these others with the CUDA backend."""
    stand_in = Path(ooc.__file__).parents[2] / "stand-in/libcuda.so.1"

    @pytest.mark.skipif(BACKEND == "cuda" or not stand_in.exists(), reason="it needs the stand-in")
    def test():
        more = {"LD_PRELOAD": stand_in, "OOC_TEST_BACKEND": "cuda", "XDG_CACHE_HOME": Path.cwd()}
        command = [sys.executable, "-m", "pytest", "-q", tests]
        subprocess.run(command, env=os.environ | more, check=True)

    return test
