"""Simulators, each a function of its settings and a random generator."""
