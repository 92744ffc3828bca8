"""Where events go. Each output has its own thread and a bounded queue, so that none can stall a scan."""
