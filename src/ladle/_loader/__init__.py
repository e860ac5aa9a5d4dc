"""The loader, its workers and its statistics."""
