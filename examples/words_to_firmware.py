"""From WAV files of spoken words to firmware that takes a microphone's samples, verified on an emulated Cortex-M4.

For words of your own, give a FOLDER or zip archive with files called WORD_SPEAKER_TAKE.wav. Without one, the words are
synthetic glides from one vowel to another. It needs the extra `sound`.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import iirpeak, lfilter

import rcsim

RATE = 8000
FORMANTS = {"a": (750, 1200), "i": (300, 2300), "u": (320, 800)}  # in Hz


def spoken(folder, speakers=6, takes=5):
    random = np.random.default_rng(0)
    Path(folder).mkdir(exist_ok=True)
    for speaker in range(speakers):
        period, size = random.integers(40, 80), random.uniform(0.9, 1.1)
        for word, take in ((word, take) for word in ("ai", "ia", "au", "ui") for take in range(takes)):
            pulses = np.arange(random.integers(2500, 4000)) % period == 0
            first, second = (
                sum(lfilter(*iirpeak(size * formant, 6, RATE), pulses) for formant in FORMANTS[vowel]) for vowel in word
            )
            glide = np.linspace(0, 1, len(pulses))
            sound = np.pad(np.sin(np.pi * glide) * ((1 - glide) * first + glide * second), random.integers(300, 900, 2))
            soundfile.write(f"{folder}/{word}_s{speaker}_{take}.wav", random.normal(sound, 0.001), RATE)
    return folder


files = rcsim.read_table(sys.argv[1] if sys.argv[1:] else spoken("words"), names="{word}_{speaker}_{take}")
recordings = [each for _, each in files.groupby(level=0)]
stranger = files["speaker"].iloc[-1]
known = [each for each in recordings if each["speaker"].iloc[0] != stranger]
new = [each for each in recordings if each["speaker"].iloc[0] == stranger]


def examples(some):
    return [each[["x"]] for each in some], [each["word"].iloc[0] for each in some]


# A label for each recording makes the model pool, and it sees for itself that the samples are sound.
groups = [each["speaker"].iloc[0] for each in known]
model = rcsim.Classifier(random_state=0).fit(*examples(known), groups=groups)
fixed = model.quantize(rcsim.Fixed(16), *examples(known), groups=groups)
error = 1 - fixed.score(*examples(new))
print(fixed.layer_, fixed.pool_)
print(f"Of a new speaker's words, {model.score(*examples(new)):.1%} are right, and {1 - error:.1%} in 16 bits")

print(fixed.export("word", "firmware"))  # On the chip, call word_reset before a word and word_class after it.
with rcsim.devices.connect("cortex-m4-qemu", fixed, address="word") as board:
    check = rcsim.devices.verify(board, fixed, examples(new)[0][0])
print(check)
