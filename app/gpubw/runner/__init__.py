"""From settings to a saved run: ranks, devices, signals and files."""
