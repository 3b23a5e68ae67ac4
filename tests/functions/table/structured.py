ROWS = []
ERRORS = []
