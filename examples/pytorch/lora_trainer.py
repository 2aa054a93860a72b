"""LoRA on a text file, under Hugging Face's Trainer."""

import argparse
from pathlib import Path

import peft
import torch
import transformers

import ooc

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("text", type=Path)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--tokens", type=int, default=1024)
parser.add_argument("--resume", help="a checkpoint, such as lora/checkpoint-10")
args = parser.parse_args()
transformers.set_seed(0)

tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
ids = tokenizer(args.text.read_text(encoding="utf-8"), return_tensors="pt").input_ids[0]
samples = [{"input_ids": part, "labels": part} for part in ids.split(args.tokens)[:-1]]

model = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
model = peft.get_peft_model(
    model, peft.LoraConfig(task_type="CAUSAL_LM", r=16, target_modules="all-linear")
)
model = ooc.prepare(model, device_memory="1GiB")

settings = transformers.TrainingArguments(
    "lora",
    max_steps=args.steps,
    per_device_train_batch_size=1,
    gradient_accumulation_steps=2,
    learning_rate=2e-3,
    logging_steps=1,
    save_steps=args.steps // 2,
    use_cpu=True,  # PyTorch's own part. It keeps the Trainer from moving the model.
)
trainer = transformers.Trainer(model, settings, train_dataset=samples)
trainer.train(resume_from_checkpoint=args.resume)
for entry in trainer.state.log_history[:-1]:
    print(f"loss {entry['loss']:.6f}")
