"""The ops of one call as a graph: recording it, passes over it, and running it again."""
