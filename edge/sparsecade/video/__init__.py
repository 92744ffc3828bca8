"""Video. Frames go one way: source, motion, scan, tracks."""
