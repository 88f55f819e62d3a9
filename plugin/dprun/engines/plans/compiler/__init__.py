"""Plans, and their way to the kernels. Nothing here knows of any model."""
