"""Saves a model as a `.dp` file, for `dprun.torch.save` and `dprun convert`."""
