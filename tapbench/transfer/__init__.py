"""Moves recorded traffic in and out: export, import, training sets and OpenTelemetry traces."""
