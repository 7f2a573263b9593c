"""What the commands share: their flags, reading their input, and their messages and exit statuses.

A command imports the library only once its flags are parsed, so that `--help` is instant. `flags`
and `console` therefore import nothing heavy.
"""
