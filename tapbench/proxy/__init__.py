"""What answers on the proxy port."""
