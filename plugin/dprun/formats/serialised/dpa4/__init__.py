"""Lifts DPA-4, whose serialised form differs from that of all other descriptors.

Its options are under "config", and its arrays lie side by side under the names that they have in a
checkpoint.
"""
