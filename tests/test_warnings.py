"""rcsim keeps quiet about its own trials, and leaves the user's warnings alone."""

import threading
import warnings
from pathlib import Path

import pytest

import rcsim
from rcsim import progress
from rcsim.studies.evaluation.fits import side_by_side


def test_no_module_swaps_the_filters_of_the_process():
    sources = Path(rcsim.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if "catch_warnings" in path.read_text(encoding="utf-8")] == []


def test_only_this_thread_and_its_helpers_are_silenced():
    with pytest.warns(Warning) as heard, progress.withholding(RuntimeWarning) as caught:
        progress.warn(RuntimeWarning("ours"))
        progress.warn(UserWarning("of another kind"))
        stoppable = progress.stopped_by(threading.Event(), progress.warn)
        for work, text in ((stoppable, "a helper's"), (progress.warn, "a stranger's")):
            (thread := threading.Thread(target=work, args=[RuntimeWarning(text)])).start()
            thread.join()
    assert [str(each) for each in caught] == ["ours", "a helper's"]
    assert [str(each.message) for each in heard] == ["of another kind", "a stranger's"]


def test_searches_side_by_side_say_nothing_and_leave_the_filters_as_they_were(narma):
    def search(seed):
        model = rcsim.Regressor(rcsim.ESN(5, activation="identity"), random_state=seed)
        return rcsim.tune(model, narma[0][:500], narma[1][:500], trials=16, verbose=False)

    search(0)
    with warnings.catch_warnings(record=True, action="always") as heard:
        side_by_side(search, [1, 2])
        warnings.warn("the user's", stacklevel=1)
    assert [str(each.message) for each in heard] == ["the user's"]
