"""`tapbench repro`: a bug report for a server's or an agent's tracker, from an ablation of the scrubbed request."""
