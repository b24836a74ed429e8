"""Facts that Linux and the job launcher give about this machine and process."""
