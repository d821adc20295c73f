"""From a reader's `Table` to episodes: `roles`, then `cells` and `steps`, then `assembly`."""
