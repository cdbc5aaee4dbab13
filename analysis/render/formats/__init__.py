"""One module for each form that a command's result can be written in."""
