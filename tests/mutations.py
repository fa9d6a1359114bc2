"""Small changes to arrays and to JSON or TOML documents."""

import copy
import json
import math
import os

import numpy as np

ODD_VALUES = [
    *(0, 1, -1, 2, 63, 2**31, 2**63 - 1, 10**30, 10**400, 0.5, -0.5, 1.0, 1e300, 1e-300, math.inf, math.nan),
    *(True, False, "", "auto", "mean", "{x}", "<U500000000"),
    *([], [0], [1, 1], [0.5, "a"], [[]], [[1], [1, 2]], [[1, 2], [3, 4]], {}, {"kind": "ESN"}),
]


def places(document, path=()):
    members = (
        document.items() if isinstance(document, dict) else enumerate(document) if isinstance(document, list) else ()
    )
    for key, member in members:
        yield (*path, key)
        yield from places(member, (*path, key))


def changed_documents(document, values=ODD_VALUES):
    """For each member at any depth: functions that give the document without it, and with each value in its place."""

    def change(path, *value):
        holder = result = copy.deepcopy(document)
        for key in path[:-1]:
            holder = holder[key]
        if value:
            holder[path[-1]] = value[0]
        else:
            del holder[path[-1]]
        return result

    for path in places(document):
        for value in ((), *((each,) for each in values)):
            yield (path, value), lambda path=path, value=value: change(path, *value)


def changed_arrays(array):
    """By name. None stands for no array."""
    yield from {"absent": None, "text": np.array(b"x"), "single": np.array(1), "boxed": array[None]}.items()
    if array.ndim:
        yield from {"empty": array[:0], "short": array[1:], "reversed": array[::-1], "turned": array.T}.items()
        yield from {"long": np.concatenate([array, array]), "narrow": array[..., 1:]}.items()
    if array.dtype.kind == "S":
        names = "Dense Sum Format Scaling Taps Term Table IntegerDense IntegerRecurrent float64 fixed log wrap measured"
        yield from ((name, np.array(name.encode())) for name in names.split())
        return
    for kind in (bool, np.uint8, np.int32, np.uint64, np.float32, np.float64, ">f8"):
        yield str(kind), array.astype(kind)
    odd = [0, -1, -2, 1, 2, 33, 1000, 10**6, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
    for value in [0.0, -1.0, 1e-300, 1e30, 1e300, np.inf, np.nan] if array.dtype.kind == "f" else odd:
        for place in {0, array.size // 2, array.size - 1} if array.size else ():
            edited = array.copy()
            edited.flat[place] = np.array(value).astype(array.dtype)
            yield (place, value), edited


def as_toml(value, top=True):
    if isinstance(value, dict):
        pairs = [f"{json.dumps(key)} = {as_toml(member, False)}" for key, member in value.items()]
        return "\n".join(pairs) if top else f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(as_toml(member, False) for member in value)}]"
    return str(value) if isinstance(value, float) else json.dumps(value)


def some(cases, count):
    """The same ones every time. RCSIM_FUZZ multiplies their number."""
    cases = list(cases)
    order = np.random.default_rng(0).permutation(len(cases))
    return [cases[at] for at in order[: count * int(os.environ.get("RCSIM_FUZZ", "1"))]]
