"""Reading images and folders, checking arrays, and writing files safely."""
