"""Layers that several front ends share, on tensors of shape `[batch, channels, *space]`."""
