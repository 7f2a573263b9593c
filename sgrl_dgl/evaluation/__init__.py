"""Protocols, controls and diagnostics for embeddings, ours or not."""
