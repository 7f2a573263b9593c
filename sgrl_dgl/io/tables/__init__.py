"""Tables as people save them: from bytes to cells, and from cells to edges, features and labels."""
