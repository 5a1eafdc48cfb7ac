"""The leaderboard type and its metrics."""
