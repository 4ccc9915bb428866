"""Fitting the networks. This is the only package that needs PyTorch."""
