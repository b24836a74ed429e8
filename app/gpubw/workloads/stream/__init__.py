"""STREAM: sustained bandwidth of a device's own memory."""
