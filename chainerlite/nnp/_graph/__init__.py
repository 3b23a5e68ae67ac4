"""What a file declares: its networks as steps in order, and their variables."""
