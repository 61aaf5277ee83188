"""JSON that is nearly right: a sample with a few values swapped for others of any type."""

_KEYS = """type role content text id name arguments input output function custom tool_calls function_call index delta
message error detail usage choices item item_id call_id response tools functions tool_choice allowed_tools system
instructions messages source images done format options thinking reasoning loc hermes failed timings"""
_WORDS = """system developer assistant tool user text tool_use tool_result thinking image input_image message reasoning
function_call function_call_output custom_tool_call local_shell_call namespace allowed_tools error json_schema
response.output_item.done response.output_item.added response.failed message_start content_block_start"""
_SCALARS = [None, True, False, 0, -1, 1.5, 10**30, 10**400, float("nan"), float("inf"), "", "{", "{}", "\ud83d", "é"]


def junk(chance, depth=0):
    kind = chance.randrange(2 if depth > 2 else 4)
    if kind < 2:
        return chance.choice(_WORDS.split() if kind else _SCALARS)
    values = [junk(chance, depth + 1) for _ in range(chance.randrange(4))]
    return values if kind == 2 else {chance.choice(_KEYS.split()): value for value in values}


def scrambled(value, chance):
    if chance.random() < 0.06:
        return junk(chance)
    if isinstance(value, list):
        items = [scrambled(item, chance) for item in value]
        return items[0] if items and chance.random() < 0.05 else items
    if isinstance(value, dict):
        fields = {key: scrambled(item, chance) for key, item in value.items() if chance.random() > 0.04}
        return fields | ({chance.choice(_KEYS.split()): junk(chance)} if chance.random() < 0.25 else {})
    return value
