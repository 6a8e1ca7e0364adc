"""Tune a matmul with a search of one's own, and with a cost model that learns from the log.

python examples/learned_cost_model.py log.json
"""

import sys

import numpy as np

import braze

MATMUL = """
func.func @main(%a: tensor<96x128xf32>, %b: tensor<128x192xf32>) -> tensor<96x192xf32> {
  %c = graph.matmul %a, %b : tensor<96x192xf32>
  func.return %c : tensor<96x192xf32>
}"""


def tiles(s, random, trials):
    """One candidate: a register tile, with or without a copy of the right operand."""
    rows, vectors = random.choice([2, 3, 4, 6, 8]), random.choice([1, 2, 3, 4])
    packed = random.choice([False, True])
    z = s.contraction()
    columns, j = s.split(z.j, vectors * s.target.lanes)
    blocks, i = s.split(z.i, rows)
    s.reorder(columns, blocks, z.k, i, j)
    s.tile(rows=i, lanes=j)
    if packed:
        s.pack(z.operands[1], at=columns)
    return {"rows": rows, "vectors": vectors, "packed": packed}


def features(rows):
    """A constant, the loads for each multiply-add, the accumulators, and the copy."""
    tiles = [(row["rows"], row["vectors"], row["packed"]) for row in rows]
    return np.array([[1, (r + v) / (r * v), r * v, packed] for r, v, packed in tiles])


def train(trials):
    """A cost model: least squares on the logarithm of the time."""
    timed = [row for row in trials if row["seconds"]]
    weights = np.linalg.lstsq(features(timed), np.log([row["seconds"] for row in timed]))[0]
    return lambda candidates, trials: np.exp(features(candidates) @ weights)


def main(log, explore=12, exploit=3):
    braze.tune(MATMUL, log, search=tiles, trials=explore, threads=1)
    cost_model = train(braze.read_trials(log))
    return braze.tune(MATMUL, log, search=tiles, cost_model=cost_model, trials=exploit, threads=1)


if __name__ == "__main__":
    for row in main(sys.argv[1]):
        print({name: row[name] for name in ("rows", "vectors", "packed", "ratio", "kept")})
