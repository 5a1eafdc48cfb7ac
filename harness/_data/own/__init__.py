"""A task from the user's own folder of files, or from any data set on the Hub."""
