"""Episodes, buffers and file formats. Only `buffer` and the policy readers import JAX."""
