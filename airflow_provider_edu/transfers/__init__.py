"""Operators that move data from one system to another."""
