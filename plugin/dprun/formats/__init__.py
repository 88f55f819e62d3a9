"""Readers of model files. None imports a framework or runs code from a file."""

from .model_file import ModelFile

__all__ = ["ModelFile"]
