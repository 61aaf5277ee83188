"""Pure rules that say which layer of tool calling broke."""
