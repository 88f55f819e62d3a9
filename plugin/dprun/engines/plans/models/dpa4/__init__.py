"""DPA-4. An atom's features are [components, channels], and each edge is a column."""
