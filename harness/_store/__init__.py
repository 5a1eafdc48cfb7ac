"""Step 3: everything that is kept on disk, with its formats and checksums.

A finished run is a `Result` in `results.py`. The names in a file are fixed by its format, and do
not follow the names in the code.
"""
