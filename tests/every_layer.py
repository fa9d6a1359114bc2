"""The layers that every back end must handle."""

from rcsim import ESN, DelayLine, Identity, Parallel, RandomLayer, Stack, Taps

EVERY_LAYER = [
    *(ESN(45, topology=name) for name in ("random", "ring", "line", "orthogonal", "small-world")),
    ESN(130, topology="jumps"),
    ESN(20, leak=0.3, density=1.0),
    *(ESN(20, activation=name, spectral_radius=0.5) for name in ("sigmoid", "relu", "sine", "identity")),
    ESN(30, feedback_scaling=0.05, spectral_radius=0.6),
    DelayLine(37),
    DelayLine(21, nonlinearity="mackey-glass", spacing=0.2, shift=0, feedback_gain=0.5, mask="binary"),
    DelayLine(9, nonlinearity="mackey-glass", exponent=7, spacing=1.0, shift=12, substeps=3),
    DelayLine(9, nonlinearity="mackey-glass", exponent=2.5, phase=0.8),
    DelayLine(20, nonlinearity="sine-squared", spacing=0.5, phase=0.3, substeps=1),
    DelayLine(3, nonlinearity="tanh", spacing=8.0, substeps=70),
    *(RandomLayer(35, activation=name) for name in ("sigmoid", "tanh", "relu", "sine", "sign")),
    Taps(1),
    Taps(4, stride=3),
    Identity(),
    Stack([ESN(20), DelayLine(10), RandomLayer(8)]),
    Stack([Taps(3), ESN(20, feedback_scaling=0.02)], read="last"),
    Parallel([Identity(), ESN(17, leak=0.5), Stack([RandomLayer(5), Taps(2)])]),
]


def name_of(layer):
    return "".join(repr(layer).split())
