"""Mathematics: by element, along axes and on matrices."""
