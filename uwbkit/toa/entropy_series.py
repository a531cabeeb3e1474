"""The entropy series of Yin's eq. 13 to 15, from frames or sampled without them.

At sample k each frame has a symbol: the index of its last threshold crossing before k. With
c frames to a symbol, the entropy is ln N - sum(c ln c) / N, so a crossing changes two terms of
the sum. The sum is kept in integers, which makes ties exact on every processor.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy  # which loads scipy.stats, a slow import, only when it is used
from scipy import special

from uwbkit.compiling import compiled, inlined

_UNIT = 2.0**36  # of the integer sum: exact to 1e-11 nat, and no overflow at a million frames
_TABLE_STEP = 0.002  # of signal amplitude over the noise's sd
_CERTAIN_MARGIN = 6.0  # a signal this many sd over the threshold misses it once in 1e17


@dataclass(frozen=True)
class EntropySeries:
    """The entropy at each sample, in nats, under three readings of the frames yet to cross.

    At each sample, `n_waiting` frames have not crossed yet, and `sums` is the integer sum of
    c ln c over the others. `n_crossing` frames cross there.
    """

    sums: np.ndarray
    n_waiting: np.ndarray
    n_crossing: np.ndarray
    n_frames: int
    n_guard: int

    @property
    def shared_nat(self) -> np.ndarray:
        """The waiting frames share one symbol, which gives the paper's figures."""
        return _entropy_nat(self.sums + _terms(self.n_frames)[self.n_waiting], self.n_frames)

    @cached_property
    def distinct_nat(self) -> np.ndarray:
        """Each has its own symbol, so the series starts at ln N and only agreement lowers it."""
        return _entropy_nat(self.sums, self.n_frames)

    @property
    def left_out_nat(self) -> np.ndarray:
        """They are left out: eq. 15 divides by the number P of frames that have crossed."""
        return _entropy_nat(self.sums, np.maximum(self.n_frames - self.n_waiting, 1))


def _entropy_nat(sums: np.ndarray, n_frames: int | np.ndarray) -> np.ndarray:
    return np.log(n_frames) - sums * (1 / (_UNIT * n_frames))


def guard_threshold(frames: np.ndarray, n_guard: int, threshold_factor: float) -> float:
    """Eq. 11, with the RMS magnitude of the guard for sigma."""
    guard = frames[:, :n_guard]
    return threshold_factor * math.sqrt(np.vecdot(guard, guard).real.sum() / guard.size)


def entropy_series(frames: np.ndarray, n_guard: int, threshold_factor: float) -> EntropySeries:
    """The series of frames of shape (n_frames, n_samples)."""
    crossed, counts = _crossings(frames, guard_threshold(frames, n_guard, threshold_factor) ** 2)
    sums, n_waiting = _sums_of_crossings(crossed, counts, _terms(len(frames)))
    return EntropySeries(sums, n_waiting, counts, len(frames), n_guard)


def sample_entropy_series(
    amplitude_over_sd: np.ndarray,
    rng: np.random.Generator,
    *,
    n_frames: int,
    n_guard: int,
    threshold_factor: float,
) -> EntropySeries:
    """A draw of the series for a signal in complex white noise of known sd, without the frames.

    Each crossing is an independent event with a Rician probability, so only the rarer outcome
    of each sample, crossing or not, has to be drawn.
    """
    sums, n_waiting, counts = _sums_of_draws(
        rng, amplitude_over_sd / _TABLE_STEP, *_hazards(threshold_factor), _terms(n_frames)
    )
    return EntropySeries(sums, n_waiting, counts, n_frames, n_guard)


@lru_cache(maxsize=8)
def _terms(n_frames: int) -> np.ndarray:
    """c ln c for every count c."""
    counts = np.arange(n_frames + 1)
    return np.rint(special.xlogy(counts, counts) * _UNIT).astype(np.int64)


@lru_cache(maxsize=64)
def _hazards(threshold_factor: float) -> tuple[np.ndarray, np.ndarray]:
    """Along the amplitude: -ln(1 - p) for the rarer outcome's p, and whether that is a miss."""
    amplitude = np.arange(0, threshold_factor + _CERTAIN_MARGIN, _TABLE_STEP)
    miss = scipy.stats.ncx2.cdf(2 * threshold_factor**2, 2, 2 * amplitude**2)
    return -np.log(np.maximum(miss, 1 - miss)), miss < 0.5


@compiled
def _crossings(frames: np.ndarray, threshold_power: float) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 13's matrix U, and its column sums."""
    crossed = np.empty(frames.shape, np.uint8)
    counts = np.zeros(frames.shape[1], np.int32)
    for frame in range(frames.shape[0]):
        row, flags = frames[frame], crossed[frame]
        for sample in range(row.size):
            flag = row[sample].real ** 2 + row[sample].imag ** 2 > threshold_power
            flags[sample] = flag
            counts[sample] += flag
    return crossed, counts


@inlined
def _advance(
    symbol: np.ndarray,
    count: np.ndarray,
    terms: np.ndarray,
    total: int,
    sample: int,
    listed: np.ndarray,
    n_listed: int,
    listed_missed: bool,
) -> int:
    """Apply one sample, given the frames that crossed or those that missed. Returns the new sum.

    The last element of `count` holds the frames yet to cross, which the sum leaves out.
    """
    waiting = count.size - 1
    if listed_missed:
        count[waiting] = 0
        for index in range(n_listed):
            count[symbol[listed[index]]] = 0
        total = 0
        for index in range(n_listed):
            old = symbol[listed[index]]
            listed[symbol.size + index] = old  # the buffer's second half is scratch space
            if old != waiting:
                total += terms[count[old] + 1] - terms[count[old]]
            count[old] += 1
        symbol[:] = sample
        for index in range(n_listed):
            symbol[listed[index]] = listed[symbol.size + index]
        count[sample] = symbol.size - n_listed
    else:
        for index in range(n_listed):
            old = symbol[listed[index]]
            count[old] -= 1
            if old != waiting:
                total += terms[count[old]] - terms[count[old] + 1]
            symbol[listed[index]] = sample
        count[sample] = n_listed
    return total + terms[count[sample]]


@compiled
def _start(n_frames: int, n_samples: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Symbols, their counts and a buffer, with every frame yet to cross."""
    count = np.zeros(n_samples + 1, np.uint32)
    count[n_samples] = n_frames
    return np.full(n_frames, n_samples, np.uint32), count, np.empty(2 * n_frames, np.uint32)


@compiled
def _sums_of_crossings(
    crossed: np.ndarray, counts: np.ndarray, terms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_frames, n_samples = crossed.shape
    symbol, count, listed = _start(n_frames, n_samples)
    sums, n_waiting = np.empty(n_samples, np.int64), np.empty(n_samples, np.int64)
    total = 0
    for sample in range(n_samples):
        sums[sample], n_waiting[sample] = total, count[n_samples]
        if counts[sample]:
            missed = 2 * counts[sample] > n_frames
            n_wanted = n_frames - counts[sample] if missed else counts[sample]
            frame = n_listed = 0
            while n_listed < n_wanted:
                listed[n_listed] = frame
                n_listed += crossed[frame, sample] != missed
                frame += 1
            total = _advance(symbol, count, terms, total, sample, listed, n_listed, missed)
    return sums, n_waiting


@compiled
def _sums_of_draws(
    rng: np.random.Generator,
    table_position: np.ndarray,
    hazards: np.ndarray,
    miss_is_rarer: np.ndarray,
    terms: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_frames, n_samples = terms.size - 1, table_position.size
    symbol, count, listed = _start(n_frames, n_samples)
    sums, n_waiting = np.empty(n_samples, np.int64), np.empty(n_samples, np.int64)
    counts = np.zeros(n_samples, np.int64)
    total = 0
    # The next rare outcome comes when the frames passed have used up an exponential budget.
    budget = rng.standard_exponential()
    for sample in range(n_samples):
        sums[sample], n_waiting[sample] = total, count[n_samples]
        position = min(table_position[sample], hazards.size - 2)
        below = int(position)
        hazard = hazards[below] + (position - below) * (hazards[below + 1] - hazards[below])
        missed = miss_is_rarer[below]
        frame = n_listed = 0
        while budget < hazard * (n_frames - frame):
            frame = min(frame + int(budget / hazard), n_frames - 1)
            listed[n_listed] = frame
            n_listed += 1
            frame += 1
            budget = rng.standard_exponential()
        budget -= hazard * (n_frames - frame)
        if n_listed or missed:
            total = _advance(symbol, count, terms, total, sample, listed, n_listed, missed)
            counts[sample] = count[sample]
    return sums, n_waiting, counts
