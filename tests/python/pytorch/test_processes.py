"""ooc.Trainer under mpirun and torchrun, beside the same script in one process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ooc

STAND_IN = Path(ooc.__file__).parents[2] / "stand-in"
SCRIPT = """
import json, os, sys, torch, peft, transformers, ooc

torch.set_num_threads(1)
torch.manual_seed(0)
model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
    vocab_size=160, hidden_size=64, intermediate_size=96, num_hidden_layers=2,
    num_attention_heads=4, num_key_value_heads=2, attention_dropout=0.1))
model = peft.get_peft_model(model, peft.LoraConfig(
    r=8, lora_dropout=0.1, init_lora_weights=False, target_modules="all-linear"))
ids = torch.randint(160, (3, 24))
batch = {"input_ids": ids, "labels": ids.masked_fill(torch.arange(24) < ids[:, :1] % 20, -100)}
trained = [x for x in model.parameters() if x.requires_grad]
trainer = ooc.Trainer(model.train(), batch, loss="model", optimizer=torch.optim.AdamW(trained, 1e-2),
                      clip_grad_norm=0.1, device_memory="192KiB", backend=sys.argv[1])
losses = [trainer.step(batch) for _ in range(4)]
trainer.save_pretrained("adapter")
summary = trainer.summary
if summary.rank == 0:
    print(json.dumps([summary.processes, summary.device_bytes < summary.in_core_bytes, losses]))
"""
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n"]
# Longer runs set OOC_PROCESSES, as to "2 3 4".
COUNTS = os.getenv("OOC_PROCESSES", "2").split()


def train(*launcher, backend="cpu"):
    Path("train.py").write_text(SCRIPT)
    lines = subprocess.check_output([*launcher, "train.py", backend], text=True).splitlines()
    assert len(lines) == 1
    processes, is_tight, losses = json.loads(lines[0])
    assert is_tight and Path("adapter/adapter_model.safetensors").exists()
    shutil.rmtree("adapter")
    return processes, losses


def test_a_llama_with_lora_trains_as_in_one_process():
    _, expected = train(sys.executable)
    assert expected[-1] < expected[0]
    runs = [train(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2")]
    counts = [2]
    for count in COUNTS if shutil.which("mpirun") else []:
        runs.append(train(*MPIRUN, count, sys.executable))
        counts.append(int(count))
        if "OOC_PROCESSES" in os.environ and (STAND_IN / "libnccl.so.2").exists():
            preload = f"LD_PRELOAD={STAND_IN / 'libcuda.so.1'} {STAND_IN / 'libnccl.so.2'}"
            cards = ["env", preload, f"OOC_STAND_IN=cards={count}", f"XDG_CACHE_HOME={Path.cwd()}"]
            runs.append(train(*MPIRUN, count, *cards, sys.executable, backend="cuda"))
            counts.append(int(count))
    assert runs == [(count, pytest.approx(expected, rel=1e-4)) for count in counts]
