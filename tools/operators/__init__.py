"""Measures what a sweep cannot say about the operators: host time, and a real model."""
