"""Tasks whose every transition is known: from arrays, a text map or a Gymnasium table."""
