"""Carries out a plan of launches on a GPU, real or simulated."""
