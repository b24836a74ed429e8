"""CUDA and ROCm as one backend. The only importer of CuPy."""
