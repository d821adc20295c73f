"""What earlier releases wrote and spelt. Nothing here is needed to follow today's code."""
