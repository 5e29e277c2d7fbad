"""Paddle's internal and older packages, which programs import all the same."""
