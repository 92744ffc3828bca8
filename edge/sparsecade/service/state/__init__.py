"""What outlives the process: undelivered events, open tracks, the lines' totals, and which cameras are paused."""
