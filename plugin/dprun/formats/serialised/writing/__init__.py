"""Writes a description in DeePMD-kit's serialised form, as its array backend reads that.

A description keeps only what a model computes, so the weights may be arranged otherwise than in the
file that it came from.
"""
