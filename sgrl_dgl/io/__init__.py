"""Readers that turn files into tables, arrays and graphs. Nothing here is fitted or stored.

`formats.read` is the way in: it picks a reader from the table `formats.FORMATS`.
"""
