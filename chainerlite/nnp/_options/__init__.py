"""Options, the types of its values, and how text becomes them."""
