"""The studies that come with Tacit, one a file. `registry` lists them."""
