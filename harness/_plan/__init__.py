"""Step 1: from a `Request` to a list of `Run`s, each with its data and its fingerprint.

`request.py` validates what the user asked for, `plan.py` turns it into the cells of a table, and
`loading.py` loads each cell's data and makes its runs. Nothing here trains.
"""
