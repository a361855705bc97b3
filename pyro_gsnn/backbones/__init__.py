"""Backbones: each turns a graph into its networks' inputs, and says how a fit feeds and validates them."""
