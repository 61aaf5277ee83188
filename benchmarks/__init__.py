"""The measurements behind docs/performance.md. Linux only, and all traffic stays on loopback."""
