"""The default recipe: a cascade that proposes, and tiny networks that decide."""
