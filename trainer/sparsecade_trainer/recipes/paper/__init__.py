"""`--recipe paper`: the published cascade of linear SVMs."""
