"""The DPA-4 descriptor. `dprun.description.dpa4` explains its words and its weights."""
