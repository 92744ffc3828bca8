"""One reader for each format of labels. Each turns a file into entries, and knows nothing of sets or splits."""
