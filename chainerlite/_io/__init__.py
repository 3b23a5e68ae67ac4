"""Input and output: files, saved state, the console, and the formats that several layers use."""
