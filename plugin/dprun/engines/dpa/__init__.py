"""The fused engine on a GPU, for models that have attention layers or pass messages."""
