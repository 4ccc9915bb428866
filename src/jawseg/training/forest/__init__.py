"""Fitting the prior and the sequence of random forests. It needs neither PyTorch nor ONNX."""
