"""An interpreter of frozen TensorFlow graphs, on numpy."""
