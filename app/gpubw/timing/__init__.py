"""How work is timed, whatever the work is."""
