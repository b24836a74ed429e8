"""Copy in, compute, copy out: five techniques side by side."""
