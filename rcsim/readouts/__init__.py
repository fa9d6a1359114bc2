"""The linear readout: sums over the rows, and the rules and solvers that turn them into weights."""

from rcsim.readouts.folds import Folds
from rcsim.readouts.kinds import READOUTS, named, require_readout
from rcsim.readouts.learner import Learner
from rcsim.readouts.manifold import ManifoldRidge
from rcsim.readouts.online import BPDC, LMS, RLS, Online, shuffled
from rcsim.readouts.pocket import Pocket
from rcsim.readouts.readout import Precision, Problem, Readout, Solution
from rcsim.readouts.ridge import Ridge, stiffer
from rcsim.readouts.rounding import Grid
from rcsim.readouts.sums import LEFT_OUT, Batch, require_target

__all__ = [
    "BPDC",
    "LEFT_OUT",
    "LMS",
    "READOUTS",
    "RLS",
    "Batch",
    "Folds",
    "Grid",
    "Learner",
    "ManifoldRidge",
    "Online",
    "Pocket",
    "Precision",
    "Problem",
    "Readout",
    "Ridge",
    "Solution",
    "named",
    "require_readout",
    "require_target",
    "shuffled",
    "stiffer",
]
