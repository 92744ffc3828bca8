"""The detector's second half: crops of the cascade's proposals, tiny networks that judge them, and suppression."""
