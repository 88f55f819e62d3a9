"""Neighbour lists: found on the host, and cut to the slots that a model has."""
