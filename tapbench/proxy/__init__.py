"""The apps that answer on the proxy port: the relay, and playback of a recording."""
