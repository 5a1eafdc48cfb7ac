"""What plugins implement and receive. It imports nothing else of the core."""
