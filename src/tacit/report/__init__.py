"""Pages that work offline, drawn from what a folder holds."""
