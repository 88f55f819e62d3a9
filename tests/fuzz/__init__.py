"""Fuzzers for the model readers, the hand-over to C++ and the pair style's arguments."""
