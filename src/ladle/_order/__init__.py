"""Which samples make each step. This layer knows sizes, never data."""
