"""Readers of outside formats, for recordings and for demonstrations."""
