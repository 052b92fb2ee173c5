"""Runs a trained policy outside RLlib: in this process, or as an ONNX file. No Ray."""
