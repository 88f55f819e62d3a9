"""The fused engine on the CPU for DPA models. It needs no torch.

A *plan* states a model as operations on the small matrices of one atom, which stay in the cache.
`models` makes it from a description. `compiler` adds its derivatives, and turns it into
instructions for the kernels of native/cpu/dpa.
"""
