"""Find, read, check and store what a project's datasets deliver."""
