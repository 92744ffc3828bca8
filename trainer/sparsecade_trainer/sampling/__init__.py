"""Training windows: drawn from the objects, and mined from the backgrounds, as the runtime would see them."""
