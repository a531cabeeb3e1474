"""What each board would print for given ranges, for the benchmark and the tests."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

RATE_HZ = 10
ANCHORS_M = np.array([[0, 0], [8, 0], [8, 6], [0, 6]])
START_S = 10 * 3600 + 59 * 60 + 58  # the digits of the TREK1000's clock soon roll over
_DWM = ["1E03", "0A17", "C0DE", "4E21"]
_PLACES = [f"{x:.2f},{y:.2f},0.00" for x, y in ANCHORS_M]
_QORVO = [f"0x000{k + 1}" for k in range(4)]
_ARDUINO, _SLOTS = ["1781", "1782", "A3", "1784"], list("0123")

Round = Sequence[int]  # centimetres to the four anchors


def _digits(k: int) -> str:
    minutes, ms = divmod((START_S * 1000 + k * 1000 // RATE_HZ) % 86_400_000, 60_000)
    return f"{minutes // 60:02}{minutes % 60:02}{ms:05}"


def _les(k: int, cm: Round) -> Iterator[str]:
    links = (f"{_DWM[a]}[{_PLACES[a]}]={cm[a] / 100:.2f} " for a in range(4))
    yield f"{''.join(links)}le_us=3200 est[4.00,4.68,0.10,88]"


def _lec(k: int, cm: Round) -> Iterator[str]:
    links = (f"AN{a},{_DWM[a]},{_PLACES[a]},{cm[a] / 100:.2f}," for a in range(4))
    yield f"DIST,4,{''.join(links)}POS,4.00,4.68,0.10,88"


def _trek_serial(k: int, cm: Round) -> Iterator[str]:
    slots = " ".join(f"{10 * each:08x}" for each in cm)
    tick_ms = START_S * 1000 + k * 1000 // RATE_HZ
    yield f"mc 0f {slots} {k % 2**16:04x} {k % 256:02x} {tick_ms:08x} a0:0"


def _trek_rtls(k: int, cm: Round) -> Iterator[str]:
    return (f"T:{_digits(k)}:RR:0:{a}:{10 * cm[a]}:{10 * cm[a]}:{k % 256}:{k}" for a in range(4))


def _trek_tabs(k: int, cm: Round) -> Iterator[str]:
    yield "\t".join([_digits(k), "0", *(str(10 * each) for each in cm)])


def _qm33(k: int, cm: Round) -> Iterator[str]:
    counts = f"sequence_number={k}, block_index={k}, n_measurements=4"
    yield f"SESSION_INFO_NTF: {{session_handle=1, {counts}"
    for name, each, end in zip(_QORVO, cm, ";;;}", strict=True):
        yield f' [mac_address={name}, status="SUCCESS", distance[cm]={each}, RSSI[dBm]=-66.5]{end}'


def _qm33_json(k: int, cm: Round) -> Iterator[str]:
    results = (f'{{"Addr":"{_QORVO[a]}","Status":"Ok","D_cm":{cm[a]},"LFoM":0}}' for a in range(4))
    yield f'{{"Block":{k}, "results":[{",".join(results)}]}}'


def _makerfabs(k: int, cm: Round) -> Iterator[str]:
    for name, each in zip(_ARDUINO, cm, strict=True):
        yield f"from: {name}\t Range: {each / 100:.2f} m\t RX power: -76.21 dBm"


def _makerfabs_json(k: int, cm: Round) -> Iterator[str]:
    links = (f'{{"A":"{_ARDUINO[a]}","R":"{cm[a] / 100}"}}' for a in range(4))
    yield f'{{"links":[{",".join(links)}]}}'


def _mauwb_slots(k: int, cm: Round) -> Iterator[str]:
    yield f"AT+RANGE=tid:0,mask:0F,seq:{k % 256},range:({','.join(map(str, cm))},0,0,0,0)"


def _mauwb(k: int, cm: Round) -> Iterator[str]:
    yield f"{next(_mauwb_slots(k, cm[::-1]))},ancid:(3,2,1,0,-1,-1,-1,-1)"


def _mauwb_json(k: int, cm: Round) -> Iterator[str]:
    yield f'{{"id":0,"range":[{",".join(map(str, cm))},0,0,0,0]}}'


BOARDS: dict[str, tuple[Callable[[int, Round], Iterator[str]], list[str]]] = {
    "dwm1001-les": (_les, _DWM),
    "dwm1001-lec": (_lec, _DWM),
    "trek1000-serial": (_trek_serial, _SLOTS),
    "trek1000-rtls": (_trek_rtls, _SLOTS),
    "trek1000-tabs": (_trek_tabs, _SLOTS),
    "qm33": (_qm33, _QORVO),
    "qm33-json": (_qm33_json, _QORVO),
    "makerfabs": (_makerfabs, _ARDUINO),
    "makerfabs-json": (_makerfabs_json, _ARDUINO),
    "mauwb": (_mauwb, _SLOTS),
    "mauwb-slots": (_mauwb_slots, _SLOTS),
    "mauwb-json": (_mauwb_json, _SLOTS),
}


def circle(n_rounds: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A tag's positions (n, 2) in m, and its noisy ranges (n, 4) in whole centimetres."""
    angle = 0.3 * np.arange(n_rounds) / RATE_HZ
    tag_m = np.column_stack([4 + 2.5 * np.cos(angle), 3 + 2 * np.sin(angle)])
    range_m = np.linalg.norm(tag_m[:, None] - ANCHORS_M, axis=2)
    return tag_m, (100 * rng.normal(range_m, 0.04)).round().astype(int)


def printed(name: str, range_cm: np.ndarray) -> list[list[str]]:
    """The lines of each round, in the format of this name."""
    return [list(BOARDS[name][0](k, each)) for k, each in enumerate(range_cm.tolist())]
