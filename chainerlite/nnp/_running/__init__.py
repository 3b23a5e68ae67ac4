"""A graph as a Chain: where its parameters live, and how a part of it is run."""
