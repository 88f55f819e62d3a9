"""The base of every other part: errors, options, limits, files, signals, arrays and devices."""
