"""zlib with a preset dictionary, since most stored blobs are too small to compress well alone.

The dictionary is part of the storage format: every blob names it by checksum, so it can never change.
"""

import zlib

_DICTIONARY = (
    b'["x-stainless-lang","python"],["x-stainless-package-version","],["x-stainless-os","Linux"],'
    b'["x-stainless-arch","x64"],["x-stainless-runtime","CPython"],["x-stainless-runtime-version","3.1'
    b'["x-stainless-async","false"],["x-stainless-retry-count","0"],["x-stainless-read-timeout","600"],'
    b'["anthropic-version","2023-06-01"],["x-api-key","REDACTED"],["user-agent","OpenAI/Python '
    b'["server","llama.cpp"],["access-control-allow-origin",""],["keep-alive","timeout=5, max=100"],'
    b'["accept","application/json"],["connection","keep-alive"],["content-type","text/event-stream"],'
    b'["accept-encoding","gzip, deflate"],["cache-control","no-cache"],["date"," GMT"],'
    b'event: response.output_text.delta\nevent: content_block_delta\ndata: {"type":"function_call_output",'
    b'"type":"tool_use","type":"tool_result","tool_use_id":"input_tokens":"output_tokens":"type":"text","text":"'
    b'"timings":{"cache_n":0,"prompt_n":,"prompt_ms":,"prompt_per_token_ms":,"prompt_per_second":,"predicted_n":'
    b',"predicted_ms":,"predicted_per_token_ms":,"predicted_per_second":"prompt_tokens_details":{"cached_tokens":'
    b'"stream":true,"stream_options":{"include_usage":true},"max_tokens":"temperature":"tool_choice":"auto",'
    b'data: {"choices":[{"finish_reason":null,"index":0,"delta":{"reasoning_content":"}}],"created":17,'
    b'"id":"chatcmpl-","model":"","system_fingerprint":"","object":"chat.completion.chunk"}\n\ndata: [DONE]\n\n'
    b'{"role":"tool","tool_call_id":"call_","content":"{"role":"user","content":"{"role":"assistant","content":'
    b'null,"tool_calls":[{"id":"call_","type":"function","function":{"name":"","arguments":"{\\"'
    b'"finish_reason":"tool_calls""usage":{"completion_tokens":,"prompt_tokens":,"total_tokens":"messages":['
    b" the following information about which would you like to have been with that this is not for your please "
    b'{"object": "chat.completion", "model": "", "usage": {"prompt_tokens": , "completion_tokens": }, '
    b'"choices": [{"index": 0, "message": {"content": null, "role": "assistant", "tool_calls": [{"function": '
    b'{"arguments": "{\\"", "name": ""}, "id": "call_", "type": "function"}]}, "finish_reason": "tool_calls"}]}'
    b'"finish_reason": "stop"}]}{"role": "tool", "tool_call_id": "call_", "name": "", "content": "'
    b'{"role": "user", "content": "{"model": "", "messages": [, , , , ], "tools": '
    b'[["host","127.0.0.1:"],["accept-encoding","identity"],["content-length",""],["authorization","REDACTED"],'
    b'["content-type","application/json"],["transfer-encoding","chunked"]]'
)
_LARGE = 2**20


def pack(data: bytes | bytearray | memoryview) -> bytes:
    small_tables = 4 if len(data) < 4096 else 8  # setting up zlib's full tables costs more than packing a small blob
    packer = zlib.compressobj(1 if len(data) > _LARGE else 4, memLevel=small_tables, zdict=_DICTIONARY)
    return packer.compress(data) + packer.flush()


def unpack(blob: bytes) -> bytes:
    """Decompress a blob. Raise zlib.error if it is damaged."""
    unpacker = zlib.decompressobj(zdict=_DICTIONARY)
    data = unpacker.decompress(blob)
    if not unpacker.eof:
        raise zlib.error("the blob is cut short")
    return data
