"""The environment protocol, rollouts on both paths, and the compiled environments."""
