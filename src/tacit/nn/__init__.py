"""Encoders, torsos and heads, and the policies and rewards that are made of them."""
