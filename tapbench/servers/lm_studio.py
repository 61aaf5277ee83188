"""LM Studio. No route of its REST API renders or counts a prompt."""

import dataclasses

from tapbench.diagnose import remedies
from tapbench.diagnose.advice import Advice
from tapbench.diagnose.observation import Observation
from tapbench.servers.asking import Asker
from tapbench.servers.base import Running, Server, Sign, Snapshot, error_text
from tapbench.wire.model import Dialect, Reply, Timings
from tapbench.wire.shapes import as_amount, as_count, as_object, as_objects


class LmStudio(Server):
    name = "lm-studio"
    title = "LM Studio"
    usual_ports = (1234,)
    draft_fields = ("total_draft_tokens_count", "accepted_draft_tokens_count")
    asking_order = 30
    errors = (
        ("overflow", r"tokens to keep from the initial prompt|trying to keep the first \d"),
        ("overflow", r"reached context length|with n_keep"),
        ("template", r"error rendering prompt with jinja"),
        ("no-route", r"^unexpected endpoint or method"),
        ("no-model", r"^no models loaded|^invalid model identifier"),
        ("no-memory", r"insufficient system resources"),
        ("crash", r"the model has crashed"),
    )

    def sign_in(self, seen: Observation) -> Sign:
        # It wraps the errors of the llama-server inside it.
        has_own_figures = "time_to_first_token" in as_object(seen.reply.timings.raw.get("stats"))
        is_own = has_own_figures or error_text(seen).startswith("Engine protocol predict")
        return Sign.SHAPE if is_own else super().sign_in(seen)

    def read_figures(self, reply: Reply, dialect: Dialect) -> Reply:
        stats = as_object(reply.timings.raw.get("stats"))
        seconds = [as_amount(stats.get(key)) for key in ("time_to_first_token", "generation_time")]
        if seconds == [None, None]:
            return reply
        reading, writing = (None if each is None else each * 1000 for each in seconds)
        return dataclasses.replace(reply, timings=Timings(reading, writing, reply.timings.raw))

    async def describe(self, asker: Asker, model: str | None, before: Running | None) -> Running | None:
        """Take only a loaded model's context. It also lists what a model could take, which is often far more."""
        listing = (await asker.ask("/api/v1/models")).fields
        if isinstance(listing.get("models"), list) and "data" not in listing:
            loaded = (
                (as_object(instance.get("config")), entry)
                for entry in as_objects(listing["models"])
                for instance in as_objects(entry.get("loaded_instances"))
                if model in (instance.get("id"), entry.get("key"))
            )
            config, entry = next(loaded, ({}, {}))
            context, source = config.get("context_length"), "/api/v1/models"
        elif isinstance(older := (await asker.ask("/api/v0/models")).fields.get("data"), list):
            config, entry = {}, next((each for each in as_objects(older) if each.get("id") == model), {})
            context, source = entry.get("loaded_context_length"), "/api/v0/models"
        else:
            return None
        snapshot = Snapshot(context=as_count(context) or None, slots=as_count(config.get("parallel")), server=self.name)
        return Running(self, asker, model, snapshot, source, training_context=as_count(entry.get("max_context_length")))

    def advise(self, remedy: remedies.Remedy, seen: Observation) -> Advice | None:
        match remedy:
            case remedies.MoreContext(size=size):
                wanted = f"a Context Length of {size} or more" if size else "a larger Context Length"
                return Advice(f"Load the model again in LM Studio with {wanted} (lms load --context-length).")
            case remedies.ToolTemplate():
                return Advice("In LM Studio, set the model's Prompt Template to one that renders tools.")
            case remedies.OtherTemplate(that=that):
                return Advice(f"In LM Studio, set the model's Prompt Template to one that {that}.")
            case remedies.CallParser():
                return Advice("Update LM Studio's runtime, and reset the model's Prompt Template to its own.")
            case remedies.ReasoningParser():
                return Advice(
                    "In LM Studio, set the model's Reasoning Section Parsing to its own think tags. If its Developer "
                    "settings have a switch that separates reasoning_content in API responses, turn that on."
                )
        return None


SERVER = LmStudio()
