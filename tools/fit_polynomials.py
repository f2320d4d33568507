"""Derive the polynomials, tables and constants of the elementary functions.

Running this rewrites nnvm/ops/forms/coefficients.json and prints the error of each fit.
"""

import json
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpmath import mp, mpf

mp.prec = 400

OUTPUT = Path(__file__).parents[1] / "nnvm/ops/forms/coefficients.json"
PRECISIONS = {"f64": 53, "f32": 24}
NODES = 160
TABLE_SIZE = 16
FIRST_PIECE = 0x3F2  # the top twelve bits of 5/8 in float32


@dataclass
class Fit:
    """A polynomial close to `target`. `weight` turns its error into that of the final result."""

    target: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]
    interval: tuple[float, float]
    terms: dict[str, int]


def exp_target(r: mpf) -> mpf:
    return (mp.expm1(r) - r) / r**2


def odd_fit(function: Callable[[mpf], mpf], limit: float, terms: dict[str, int]) -> Fit:
    """P in function(r) = r + r**3 P(r**2), for |r| <= limit."""
    return Fit(
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        (0, limit**2),
        terms,
    )


EXP_RANGE = (-0.3467, 0.3467)
EXP_TABLE_RANGE = (-0.0217, 0.0217)
LOG_TABLE_RANGE = (-0.0325, 0.0334)

FITS = {
    "exp": Fit(exp_target, lambda r: r**2, EXP_RANGE, {"f64": 10, "f32": 5}),
    "exp_table": Fit(exp_target, lambda r: r**2, EXP_TABLE_RANGE, {"f64": 5, "f32": 2}),
    "expm1": Fit(exp_target, abs, EXP_RANGE, {"f64": 11, "f32": 5}),
    "expm1_table": Fit(exp_target, abs, EXP_TABLE_RANGE, {"f64": 6, "f32": 3}),
    "atanh": odd_fit(mp.atanh, 0.1716, {"f64": 7, "f32": 3}),
    "log_table": Fit(
        lambda r: (mp.log1p(r) - r) / r**2, abs, LOG_TABLE_RANGE, {"f64": 8, "f32": 3}
    ),
    "log_cubic": Fit(
        lambda r: (mp.log1p(r) - r + r**2 / 2) / r**3,
        lambda r: r**2,
        LOG_TABLE_RANGE,
        {"f64": 9, "f32": 4},
    ),
    "sin": odd_fit(mp.sin, 1.578, {"f64": 8, "f32": 4}),
    "tan": odd_fit(mp.tan, 0.7862, {"f64": 15, "f32": 7}),
    "arcsin": odd_fit(mp.asin, 0.5, {"f64": 13, "f32": 5}),
    "sinh": odd_fit(mp.sinh, 1, {"f64": 7, "f32": 3}),
    "arctan": odd_fit(mp.atan, 0.5626, {"f64": 13, "f32": 5}),
    "tanh": odd_fit(mp.tanh, 0.625, {"f64": 11, "f32": 5}),
    "erf": Fit(
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1),
        {"f64": 12, "f32": 7},
    ),
    "log_erfc": Fit(
        lambda s: mp.log(mp.erfc(1 + s)),
        lambda s: mp.erfc(1 + s) + 1e-15,
        (0, 5),
        {"f64": 17, "f32": 7},
    ),
}


def rounded(value: mpf, bits: int, rounding: str = "n") -> mpf:
    return mp.fadd(value, 0, prec=bits, rounding=rounding)


def least_squares(xs: list[mpf], ys: list[mpf], weights: list[mpf], powers: range) -> list[mpf]:
    weighted = {p: [w * x**p for x, w in zip(xs, weights, strict=True)] for p in powers}
    plain = {p: [x**p for x in xs] for p in powers}
    gram = mp.matrix([[mp.fdot(weighted[p], plain[q]) for q in powers] for p in powers])
    return list(mp.lu_solve(gram, [mp.fdot(weighted[p], ys) for p in powers]))


def minimax(fit: Fit, terms: int, bits: int) -> tuple[list[mpf], mpf]:
    """Return the coefficients, lowest power first, and the largest weighted error."""
    low, high = fit.interval
    xs = [low + (high - low) * mp.sin(mp.pi * (i + 0.5) / (2 * NODES)) ** 2 for i in range(NODES)]
    ys = [fit.target(x) for x in xs]
    scales = [fit.weight(x) for x in xs]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        values = [mp.fdot((c, x**p) for p, c in enumerate(coefficients)) for x in xs]
        return [abs(value - y) * s for value, y, s in zip(values, ys, scales, strict=True)]

    # Lawson's iteration: reweighting by the error takes least squares towards the minimax fit.
    weights = [scale**2 for scale in scales]
    for _ in range(12):
        found = errors(least_squares(xs, ys, weights, range(terms)))
        weights = [w * e / max(found) for w, e in zip(weights, found, strict=True)]

    # Round one coefficient at a time, so that the later ones make up for it.
    coefficients: list[mpf] = []
    rest = ys
    for power in range(terms):
        coefficient = rounded(least_squares(xs, rest, weights, range(power, terms))[0], bits)
        coefficients.append(coefficient)
        rest = [y - coefficient * x**power for x, y in zip(xs, rest, strict=True)]
    return coefficients, max(errors(coefficients))


def piece(function: Callable[[mpf], mpf], start: float, end: float) -> list[mpf]:
    """A quartic in x - start, in float32."""
    width = (0, end - start)
    if start == 0:
        # Fixing two terms keeps the relative error small however close x is to 0.
        slope = rounded(mp.diff(function, 0), 24)
        fit = Fit(lambda x: (function(x) / x - slope) / x, abs, width, {})
        return [mpf(0), slope, *minimax(fit, 3, 24)[0]]
    if rounded(function(start), 24) == 1:
        return [mpf(1), *[mpf(0)] * 4]
    return minimax(Fit(lambda t: function(start + t), lambda t: 1, width, {}), 5, 24)[0]


def pieces(function: Callable[[mpf], mpf]) -> list[tuple[mpf, ...]]:
    """Fit a function by 32 quartics. Return a row for each power, then the row of starts.

    x belongs to the piece that is numbered by bits 20 to 24 of the float32 x + 5/8.
    """
    columns = {}
    for bits in range(FIRST_PIECE, FIRST_PIECE + 32):
        start, end = struct.unpack("2f", struct.pack("2I", bits << 20, (bits + 1) << 20))
        columns[bits % 32] = [*piece(function, start - 0.625, end - 0.625), start - 0.625]
    return list(zip(*(columns[number] for number in range(32)), strict=True))


def log_entry(centre: mpf, bits: int) -> tuple[mpf, mpf, mpf]:
    """Find a float c near 1 / centre whose -log2 is very nearly a short number L.

    Return c, L and the natural logarithm that is left over. L is short enough that adding an
    exponent to it is exact.
    """
    grid, reach = (mpf(2) ** -40, 2048) if bits == 53 else (mpf(2) ** -16, 64)
    middle = mp.nint(mp.log(centre, 2) / grid)
    entries = []
    for offset in sorted(range(-reach, reach), key=abs):
        log2 = (middle + offset) * grid
        inverse = rounded(2**-log2, bits)
        entries.append((inverse, log2, -mp.log(inverse * 2**log2)))
    return min(entries, key=lambda entry: abs(entry[2]))


def tables(bits: int) -> dict[str, list[mpf]]:
    exact = [2 ** (mpf(i) / TABLE_SIZE) for i in range(TABLE_SIZE)]
    # A mantissa m in [1, 2) has the index round(15 m) mod 16.
    logs = [log_entry(mpf(i) / 15, bits) for i in [*range(16, 31), 15]]
    return {
        "exp2": [rounded(value, bits) for value in exact],
        "exp2_residual": [rounded(mp.log(value / rounded(value, bits)), bits) for value in exact],
        "log_inverse": [entry[0] for entry in logs],
        "log2": [entry[1] for entry in logs],
        "log_residual": [rounded(entry[2], bits) for entry in logs],
    }


def constants(bits: int) -> dict[str, mpf]:
    # Short enough that its product with any multiple of 1/16 in the range of exponents is exact.
    ln2_high = rounded(mp.ln2, 36 if bits == 53 else 12)
    # Positive parts keep the sign of a zero that they are subtracted from.
    pi_high = rounded(mp.pi, bits, "d")
    pi_middle = rounded(mp.pi - pi_high, bits, "d")
    return {
        "ln2_high": ln2_high,
        "ln2_low": rounded(mp.ln2 - ln2_high, bits),
        "ln2_residual": rounded(mp.ln2 - rounded(mp.ln2, bits), bits),
        "pi_high": pi_high,
        "pi_middle": pi_middle,
        "pi_low": rounded(mp.pi - pi_high - pi_middle, bits),
    }


def main() -> None:
    result: dict[str, dict[str, dict[str, object]]] = {}

    def record(kind: str, name: str, lane_type: str, value: object) -> None:
        result.setdefault(kind, {}).setdefault(name, {})[lane_type] = value

    for lane_type, bits in PRECISIONS.items():
        for name, fit in FITS.items():
            coefficients, error = minimax(fit, fit.terms[lane_type], bits)
            print(f"{name:12} {lane_type}  error {float(error * 2**bits):.2g} * 2**-{bits}")
            record("polynomials", name, lane_type, coefficients)
        for name, entries in tables(bits).items():
            record("tables", name, lane_type, entries)
        for name, value in constants(bits).items():
            record("constants", name, lane_type, value)
    record("pieces", "tanh", "f32", pieces(mp.tanh))
    record("pieces", "erf", "f32", pieces(mp.erf))
    OUTPUT.write_text(json.dumps(result, indent=1, default=float) + "\n")


if __name__ == "__main__":
    main()
