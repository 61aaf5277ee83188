"""Greedy, one request at a time (--max-num-seqs 1)."""

from itertools import takewhile

import numpy as np
import torch
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.kv_cache_interface import AttentionSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase


class Worker(WorkerBase):
    def load_model(self, **_):
        torch.set_num_threads(1)
        self.model = AutoModelForCausalLM.from_pretrained(self.model_config.model, dtype=torch.bfloat16)
        self.seen, self.cache = [], DynamicCache()

    def get_kv_cache_layer_configs(self):
        spec = AttentionSpec(
            block_size=self.cache_config.block_size, num_kv_heads=1, head_size=64, dtype=torch.bfloat16
        )
        return {"layer.0": FullAttentionManager.layer_config(spec)}

    def get_supported_kv_cache_layouts(self):
        return ["LBHNC"]

    def determine_available_memory(self):
        return 2**24

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self):
        return ("generate",)

    def _nothing(self, *_, **__):
        pass

    init_device = initialize_from_config = reset_encoder_cache = get_kv_connector_handshake_metadata = _nothing
    take_draft_token_ids = _nothing

    def execute_model(self, step):
        for new in step.scheduled_new_reqs:
            self.id, self.tokens, self.done = new.req_id, list(new.prompt_token_ids), new.num_computed_tokens
        if not step.total_num_scheduled_tokens:
            return ModelRunnerOutput(req_ids=[])
        self.done += step.total_num_scheduled_tokens
        return None

    @torch.inference_mode()
    def sample_tokens(self, grammar):
        if self.done < len(self.tokens):
            return ModelRunnerOutput(req_ids=[self.id], sampled_token_ids=[[]])
        same = takewhile(lambda pair: pair[0] == pair[1], zip(self.seen, self.tokens[:-1], strict=False))
        keep = len(list(same))
        if keep == 0:
            self.cache = DynamicCache()
        elif keep < len(self.seen):
            self.cache.crop(keep - len(self.seen))
        fresh = torch.tensor([self.tokens[keep:]])
        logits = self.model(fresh, past_key_values=self.cache, logits_to_keep=1).logits[0, -1].float()
        self.seen = list(self.tokens)
        if grammar:
            bits = np.unpackbits(grammar.grammar_bitmask[0].view(np.uint8), bitorder="little")
            logits[torch.from_numpy(bits[: len(logits)] == 0)] = -torch.inf
        token = int(logits.argmax())
        self.tokens.append(token)
        return ModelRunnerOutput(req_ids=[self.id], sampled_token_ids=[[token]])
