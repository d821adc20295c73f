"""From named columns to episodes, whichever file the columns came from.

A format's reader only offers a `Table`. `roles` decides what each column is, `cells` makes numbers
of it, `steps` gathers those, and `assembly` finds where the episodes end.
"""
