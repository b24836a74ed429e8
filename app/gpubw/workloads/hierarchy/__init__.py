"""Read bandwidth and latency against the size of the working set."""
