"""Braze beside PyTorch on a real GPU: `python -m benchmarks.gpu`.

workloads.py  the networks, with random weights
case.py       one workload at one precision by one engine: compiled, timed and checked
turns.py      processes that compile side by side, and have the GPU to themselves when they time
report.py     the figures as a file and as a table
"""
