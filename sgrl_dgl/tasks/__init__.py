"""Answers from embeddings: classes, neighbours and links."""
