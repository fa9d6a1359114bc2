"""Self-contained HTML pages. They are given figures, and compute none."""

from rcsim.reports.records import PAGE, Details, Rest, SignalRange

__all__ = ["PAGE", "Details", "Rest", "SignalRange"]
