"""The data model: samples, batches, and datasets as flat columns."""
