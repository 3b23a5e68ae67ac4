"""Charts and tables that compare the logs of several runs."""
