"""Mask geometry and metrics: arrays in, arrays out."""
