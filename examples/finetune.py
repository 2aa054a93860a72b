#!/usr/bin/env python3
"""Fine-tunes a language model on a text file inside a memory budget, and generates from the result.

python examples/finetune.py book.txt --device-memory 256MiB --lora
"""

import argparse
from pathlib import Path

import huggingface_hub
import peft
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path, help="in UTF-8")
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name or a folder")
parser.add_argument("--lora", action="store_true")
parser.add_argument("--tokens", type=int, default=256, help="of each sample")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--device-memory", default="auto")
parser.add_argument("--out", default="finetuned")
parser.add_argument("--prompt", default="ROMEO:\n")
args = parser.parse_args()

folder = args.model
if not Path(folder).is_dir():
    folder = huggingface_hub.snapshot_download(
        folder, allow_patterns=["*.json", "*.safetensors", "*.txt"]
    )
tokenizer = AutoTokenizer.from_pretrained(folder)
ids = torch.tensor(tokenizer(args.text.read_text("utf-8-sig"), verbose=False).input_ids)
if len(ids) < args.tokens:
    parser.error(f"{args.text} has only {len(ids)} tokens. Give a longer text, or fewer --tokens.")
torch.manual_seed(0)
starts = torch.randint(len(ids) - args.tokens + 1, (args.steps,))
samples = [ids[None, start : start + args.tokens] for start in starts]
batches = [{"input_ids": sample, "labels": sample} for sample in samples]

with torch.device("meta"):  # The weights stay in their files.
    model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
if args.lora:
    model = peft.get_peft_model(
        model, peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
    )
trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
optimizer = torch.optim.AdamW(trained, lr=5e-4 if args.lora else 5e-5)

with ooc.Trainer(
    model,
    batches[0],
    loss="model",
    optimizer=optimizer,
    weights=folder,
    device_memory=args.device_memory,
) as trainer:
    print(trainer.summary)
    trainer.fit(batches)
    trainer.save_pretrained(args.out)
tokenizer.save_pretrained(args.out)

# From here on, nothing is ooc's. Generating loads the whole model.
result = AutoModelForCausalLM.from_pretrained(folder if args.lora else args.out)
if args.lora:
    result = peft.PeftModel.from_pretrained(result, args.out)
continued = result.generate(**tokenizer(args.prompt, return_tensors="pt"), max_new_tokens=40)
print(tokenizer.decode(continued[0]))
