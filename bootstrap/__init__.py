"""Sets up the environment that the shell scripts run in, with the standard library alone."""
