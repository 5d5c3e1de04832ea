"""The compiled kernels, their threads and their lists. None of it needs torch on a CPU."""
