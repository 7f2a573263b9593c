"""From bytes to tables, arrays and graphs. Nothing here learns anything."""
