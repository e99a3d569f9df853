"""One module or package for each command, whose attribute `command` is the command itself."""
