"""The native markup of open model families, as their chat templates write it.

A format is found by a literal marker, which keeps the search linear. `follows` must match just after the marker:
that tells a call from a mention of the tag. Where formats share a marker, the first that fits is taken.
"""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Format:
    family: str
    marker: str
    follows: str
    parser_name: str | None = None
    """Its parser as vLLM names it. Another server's file maps that to its own name."""


_JSON = r"\s*(?:```\w*\s*)?[\[{]"
_NAME = r"\s*\w[\w.:-]*"
_TAG = r"\s*<"

FORMATS = (
    Format("MiniMax M3", "]<]minimax[>[<", r"tool_call|invoke", "minimax_m3"),
    Format("MiniMax M2", "<minimax:tool_call>", _TAG, "minimax_m2"),
    Format("Qwen XML", "<tool_call>", r"\s*<function", "qwen3_coder"),
    Format("Hermes or Qwen JSON", "<tool_call>", _JSON, "hermes"),
    Format("GLM", "<tool_call>", r"[\w.:-]+<arg_", "glm47"),
    Format("GLM", "<tool_call>", rf"{_NAME}\s*<arg_|\n?\w[\w.-]*\s*(?:</tool_call>|[({{]|(?:</?\w*)?$)", "glm45"),
    Format("Seed-OSS", "<seed:tool_call>", _TAG, "seed_oss"),
    Format("Llama 3", "<function=", r"[\w.-]+>\s*\{", "llama3_json"),
    Format("Qwen XML", "<function=", r"[\w.-]+(?:>\s*(?:<|$)|$)", "qwen3_coder"),
    Format("Llama 3", "<|python_tag|>", rf"{_JSON}|{_NAME}(?:\(|$)|\s*import ", "llama3_json"),
    Format("Llama 4", "<|python_start|>", rf"{_JSON}|{_NAME}\(", "llama4_pythonic"),
    Format("Mistral", "[TOOL_CALLS]", rf"{_JSON}|{_NAME}\s*[\[{{]|\w[\w.-]*$", "mistral"),
    Format("ATEM", "<atem:function_calls>", _TAG, "muse_glimmer"),
    Format("ATEM", "<atem:invoke", r"\s+name", "muse_glimmer"),
    Format("gpt-oss Harmony", "to=functions.", r"[\w.-]+\s*(?:<\||json|code|commentary|\{|[<a-z]{0,10}$)", "openai"),
    Format("gpt-oss Harmony", "<|channel|>commentary to=", r"\w", "openai"),
    Format("gpt-oss Harmony", "<|channel|>analysis to=", r"\w", "openai"),
    Format("Gemma 4", "<|tool_call>", r"\s*call:", "gemma4"),
    Format("FunctionGemma", "<start_function_call>", r"\s*call[: ]", "functiongemma"),
    Format("Gemma 3", "```tool_code", rf"\s*\[?{_NAME}\(", "pythonic"),
    Format("Gemma 3", "```tool_call", rf"{_JSON}|{_NAME}\(", "pythonic"),
    Format("DeepSeek V3 or R1", "<｜tool▁calls▁begin｜>", r"\s*<｜tool▁call▁begin｜>function<", "deepseek_v3"),
    Format("DeepSeek V3.1", "<｜tool▁calls▁begin｜>", rf"\s*<｜tool▁call▁begin｜>{_NAME}<", "deepseek_v31"),
    Format("DeepSeek", "<｜tool▁calls▁begin｜>", _TAG),
    Format("DeepSeek V3 or R1", "<｜tool▁call▁begin｜>", "function<", "deepseek_v3"),
    Format("DeepSeek V3.1", "<｜tool▁call▁begin｜>", rf"{_NAME}<", "deepseek_v31"),
    Format("DeepSeek V3.2", "<｜DSML｜", r"function_calls>\s*(?:<|$)", "deepseek_v32"),
    Format("DeepSeek V4", "<｜DSML｜", r"tool_calls>\s*(?:<|$)", "deepseek_v4"),
    Format("DeepSeek V4.1", "<｜DSML｜", r" (?:calls>\s*(?:<|$)|invoke\s)", "deepseek_v41"),
    Format("DeepSeek", "<｜DSML｜", r"invoke\s"),
    Format("Kimi K2", "<|tool_calls_section_begin|>", _TAG, "kimi_k2"),
    Format("Kimi K2", "<|tool_call_begin|>", rf"{_NAME}\s*(?:<|$)", "kimi_k2"),
    Format("Kimi K3", "<|open|>", r"tools<\|sep|call tool=", "kimi_k3"),
    Format("LFM", "<|tool_call_start|>", rf"{_JSON}|{_NAME}\(", "lfm2"),
    Format("MiniMax M1", "<tool_calls>", rf"{_JSON}|{_TAG}"),
    Format("Granite or Phi", "<|tool_call|>", _JSON),
    Format("Nemotron", "<TOOLCALL>", _JSON),
    Format("Command R", "<|START_ACTION|>", _JSON),
    Format("Apertus", "<|tools_prefix|>", _JSON, "apertus"),
)

THINK_TAGS = (
    ("<think>", "</think>"),
    ("<mm:think>", "</mm:think>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
)

SPECIAL_TOKEN = re.compile(
    r"<\|[A-Za-z_][\w/]{1,40}\|?>|<\|\"\|>|<[a-z_]{2,40}\|>|<｜[^｜<>\n]{1,40}｜>|<(?:seed:)?(?:eos|bos)>"
    r"|<(?:start|end|beginning)_(?:of_turn|of_sentence|function_call|function_response)>|\]~!?b[\[\]]"
    r"|<unused\d{1,4}>|(?<!\w)\[INST\]|\[/INST\]|\[/?(?:TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\]|\[e~\[|\]<\]minimax\[>\["
    r"|</s>\s{0,4}$|</(?:minimax:)?tool_call>|</?tool_response>"
    r"|assistantfinal"  # Harmony's framing, with its special tokens taken out
)
CALL_TAG = re.compile(r"<(?:minimax:)?tool_call>|</(?:function|invoke|arg_value|atem:\w{1,20}|｜DSML｜[\w ]{1,20})>")
"""What a server may leave in the content of a call that it has parsed."""
CALL_END = re.compile(
    r"</(?:[\w｜]{0,12}[:｜])? ?(?:tool_calls?|function(?:_calls)?|invoke|TOOLCALL)>|<tool_call\|>|<end_function_call>"
    r"|<[|｜](?:tool.call.end|call|eom_id|python_end|END_ACTION|tools_suffix)[|｜]>|<\|close\|>call"
)
"""What closes a call."""
ARGUMENT_MARKUP = re.compile(
    r"</?(?:\w{1,12}:)?(?:parameter[=>]|parameter name=|arg_key|arg_value|tool_call>)|</(?:\w{1,12}:)?parameter\b"
    r"|</(?:function|invoke)>|</?｜DSML｜|<\|\\{0,3}\"\|>?|<escape>|<\|(?:tool_call|call|close|sep|channel)\w{0,20}\|?>"
)
"""What a parser may leave of a call's markup inside its arguments."""
