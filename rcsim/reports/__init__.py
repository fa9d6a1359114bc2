"""Self-contained HTML pages. They are given figures, and compute none."""

from rcsim.reports.recognition import PAGE
from rcsim.reports.records import Details, Rest, SignalRange

__all__ = ["PAGE", "Details", "Rest", "SignalRange"]
