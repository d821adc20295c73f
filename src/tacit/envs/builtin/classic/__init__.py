"""Compiled twins of Gymnasium's classic-control environments, with the same equations."""
