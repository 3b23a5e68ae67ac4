"""A file's optimizers and monitors, and the Trainer that drives them."""
