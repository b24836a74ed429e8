"""The CPU as a device: native loops on pinned threads."""
