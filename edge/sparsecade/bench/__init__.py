"""What a device can do: its hardware, its start times, and its time for a frame."""
