"""A function for each command. Its parameters are the options, and its docstring the help."""
