"""The preview page, for aiming a camera and drawing its zones."""
