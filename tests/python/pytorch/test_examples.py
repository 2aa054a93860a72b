"""The scripts of examples/pytorch, each beside itself without the lines that name ooc."""

import gc
import re
import sys
from pathlib import Path

import pytest
import tokenizers
import torch
import transformers as hf

EXAMPLES = Path(__file__).parents[3] / "examples/pytorch"


@pytest.fixture
def run(monkeypatch, capsys):
    def losses_of(name, arguments, budget=None):
        lines = (EXAMPLES / f"{name}.py").read_text().splitlines()
        ours = [line.strip() for line in lines if "ooc" in line]
        assert all(re.fullmatch(r"import ooc|(.+) = ooc\.prepare\(\1\b.*", x) for x in ours)
        source = "\n".join(line for line in lines if budget or "ooc" not in line)
        monkeypatch.setattr(sys, "argv", [name, "--steps", "5", *arguments.split()])
        found = {"__name__": "__main__"}
        exec(source.replace('"1GiB"', f'"{budget}"'), found)
        if budget:
            summaries = [
                x.ooc_summary
                for x in gc.get_objects()
                if issubclass(type(x), torch.nn.Module) and vars(x).get("ooc_summary")
            ]
            assert any(2 * one["device_bytes"] < one["in_core_bytes"] for one in summaries)
        return [float(x) for x in re.findall(r"loss (\d+\.\d{6})", capsys.readouterr().out)]

    return losses_of


@pytest.mark.parametrize(
    "name, arguments, budget",
    [
        ("segmentation", "--width 4 --size 32", "64KiB"),
        ("srgan", "--width 4 --blocks 1 --size 16 --vgg-layers 4", "96KiB"),
        ("diffusion", "--width 8 --size 8", "64KiB"),
        ("faster_rcnn", "--backbone resnet18 --size 96 --proposals 8", "8MiB"),
    ],
)
def test_a_script_has_the_losses_of_plain_pytorch(run, name, arguments, budget):
    expected = run(name, arguments)
    assert len(expected) >= 5
    assert run(name, arguments, budget) == pytest.approx(expected, rel=2e-4, abs=2e-6)


def test_lightning_trains_saves_and_resumes(run):
    arguments = "--model resnet18 --size 48"
    expected = run("lightning_module", arguments)
    losses = run("lightning_module", f"{arguments} --steps 3", "8MiB")
    losses += run("lightning_module", f"{arguments} --resume last.ckpt", "8MiB")
    assert len(expected) == 5
    assert losses == pytest.approx(expected, rel=2e-4)


def test_hugging_faces_trainer_trains_saves_and_resumes(run):
    words = [f"w{index}" for index in range(50)]
    model = tokenizers.models.WordLevel({word: index for index, word in enumerate(words)}, "w0")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained("base")
    config = hf.LlamaConfig(
        vocab_size=2048,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.2,
    )
    hf.LlamaForCausalLM(config).save_pretrained("base")
    Path("text.txt").write_text(" ".join(words[index**2 % 47] for index in range(900)))

    arguments = "text.txt --model base --tokens 64"
    expected = run("lora_trainer", arguments)
    assert len(expected) == 5
    assert run("lora_trainer", arguments, "128KiB") == pytest.approx(expected, rel=2e-5)
    resumed = run("lora_trainer", f"{arguments} --resume lora/checkpoint-2", "128KiB")
    assert resumed == pytest.approx(expected, rel=2e-5)
