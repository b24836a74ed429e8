"""Devices: the only layer that touches hardware."""
