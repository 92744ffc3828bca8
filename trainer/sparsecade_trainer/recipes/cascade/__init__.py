"""The default recipe: every layer selects its own features, and gives each a table of SVM weights."""
