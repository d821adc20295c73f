"""Learning from logs of mixed quality, and judging a policy by one. Nothing here simulates."""
