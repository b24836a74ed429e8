"""Messages bounced between two MPI ranks."""
