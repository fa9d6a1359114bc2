"""What a reader says of a file beside its numbers."""


class Repair(str):
    """A note that a row of data was left out or repaired. A Python caller gets it as a warning too."""
