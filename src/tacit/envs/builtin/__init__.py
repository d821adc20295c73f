"""The environments that come with Tacit."""
