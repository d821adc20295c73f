"""Learning from logs of mixed quality, and evaluating a policy from one. Nothing here simulates."""
