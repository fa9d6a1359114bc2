"""Which rows go together: in the part that is held out for a test, and in each fold on which alpha is chosen."""

from rcsim.splits.folds import Folds
from rcsim.splits.holding import Split
from rcsim.splits.splitter import Splitter

__all__ = ["Folds", "Split", "Splitter"]
