"""Finding, fetching and reading data sets."""
