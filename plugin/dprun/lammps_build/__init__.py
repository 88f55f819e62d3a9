"""Builds the plugin for a LAMMPS of the user's own."""
