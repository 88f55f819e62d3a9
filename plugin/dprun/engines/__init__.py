"""The engines, which turn positions and a neighbour list into energy, forces and virial."""
