"""The journal, and the recorder that parses its exchanges, groups them into conversations and stores them."""
