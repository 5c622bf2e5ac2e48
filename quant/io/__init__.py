"""Tensors in files and in other frameworks."""
