"""From one image to its detections: the cascade's scan, non-maximum suppression, and the detector that joins them."""
