"""Copies between the host and a GPU, by every technique."""
