"""From a request to a leaderboard: planning, retrieval, execution and the result store."""
