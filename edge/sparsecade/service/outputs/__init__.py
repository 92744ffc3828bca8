"""Where events go. Each output has a thread of its own, so that none can stall a scan."""
