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
optimizer = torch.optim.AdamW(trained, 1e-2)
trainer = ooc.Trainer(model.train(), batch, loss="model", optimizer=optimizer,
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
    runs = [
        train(sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2")
    ]
    counts = [2]
    for count in COUNTS if shutil.which("mpirun") else []:
        runs.append(train(*MPIRUN, count, sys.executable))
        counts.append(int(count))
        if "OOC_PROCESSES" in os.environ and (STAND_IN / "libnccl.so.2").exists():
            cards = ["env", f"LD_PRELOAD={STAND_IN}/libcuda.so.1", f"OOC_STAND_IN=cards={count}"]
            cards += [f"OOC_NCCL={STAND_IN}/libnccl.so.2", f"XDG_CACHE_HOME={Path.cwd()}"]
            runs.append(train(*MPIRUN, count, *cards, sys.executable, backend="cuda"))
            counts.append(int(count))
    assert runs == [(count, pytest.approx(expected, rel=1e-4)) for count in counts]


MISUSE = """
import torch, ooc
torch.manual_seed(0)
x, y = torch.randn(4, 6), torch.arange(4) % 3
loss = lambda output, target: torch.nn.functional.cross_entropy(output, target)
trainer = ooc.Trainer(torch.nn.Linear(6, 3), x, loss=loss, optimizer="adam")
rank = trainer.summary.rank
trainer.save(f"own{rank}.safetensors")
for call in (lambda: trainer.step(x, (y + rank) % 3), lambda: rank or trainer.predict(x)):
    try:
        call()
    except ooc.Error as error:
        print(error, flush=True)
"""


@pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
def test_processes_that_disagree_are_told_so():
    Path("misuse.py").write_text(MISUSE)
    command = [*MPIRUN, "2", sys.executable, "misuse.py"]
    said = subprocess.check_output(command, text=True, timeout=300)
    assert said.count("differ in their loss or its targets") == 2
    assert "process 1 has come to its end" in said
    assert Path("own0.safetensors").read_bytes() == Path("own1.safetensors").read_bytes()
