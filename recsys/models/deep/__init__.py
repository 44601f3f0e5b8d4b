"""Models that PyTorch trains. They are saved as arrays and scored without it.

Only `loop`, `parts`, `optimisers`, `*_network` and `*_training` import torch, and only `fit`
imports them.
"""
