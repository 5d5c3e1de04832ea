"""Trials as native jobs, of which many run side by side. The kernels are in csrc/trials."""
