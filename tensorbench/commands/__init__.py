"""One module for each command. Each takes a request and returns an exit status."""
