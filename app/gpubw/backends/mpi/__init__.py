"""The MPI library that mpi4py has loaded, and its C functions."""
