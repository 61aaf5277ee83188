"""Trains SmolLM2-135M for one step on each of sft.jsonl and dpo.jsonl in the folder that is given."""

import json
import math
import sys
from pathlib import Path

import torch
from datasets import load_dataset
from trl import DPOConfig, DPOTrainer, SFTConfig, SFTTrainer
from trl.chat_template_utils import gptoss_chat_template

folder = Path(sys.argv[1])
for form, trainer_type, config_type in (("sft", SFTTrainer, SFTConfig), ("dpo", DPOTrainer, DPOConfig)):
    path = folder / f"{form}.jsonl"
    rows = load_dataset("json", data_files=str(path), split="train", cache_dir=str(folder / "cache"))
    assert list(rows) == [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    config = config_type(
        output_dir=str(folder / form),
        max_steps=1,
        per_device_train_batch_size=len(rows),
        learning_rate=1e-3,
        optim="sgd",
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
        model_init_kwargs={"dtype": torch.float32},
        save_strategy="no",
        report_to="none",
    )
    trainer = trainer_type("HuggingFaceTB/SmolLM2-135M-Instruct", args=config, train_dataset=rows)
    before = trainer.model.lm_head.weight.detach().clone()
    loss = trainer.train().training_loss
    assert 0 < loss < math.inf
    assert not torch.equal(before, trainer.model.lm_head.weight)
    print(f"{form}: {len(rows)} rows, one step, loss {loss:.3f}", flush=True)
    if form == "sft":  # SmolLM2's own template shows neither calls nor reasoning
        until_result = rows[0]["messages"][:-1]
        text = trainer.processing_class.apply_chat_template(
            until_result, tools=rows[0]["tools"], chat_template=gptoss_chat_template, tokenize=False
        )
        assert "analysis<|message|>Look." in text, text
        assert '{"city": "Oslo"}' in text, text
