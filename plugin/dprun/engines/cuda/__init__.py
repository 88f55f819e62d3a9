"""The engines on a GPU, which also run on the CPU when it is emulated."""
