"""Train a small LSTM to repeat the symbol that it saw three steps before.

python examples/train_lstm.py
"""

import numpy as np

import braze

SYMBOLS, HIDDEN, DELAY = 8, 32, 3
WEIGHTS = {
    "embedding": (SYMBOLS, HIDDEN),
    "w": (4 * HIDDEN, HIDDEN),
    "r": (4 * HIDDEN, HIDDEN),
    "bias": (4 * HIDDEN,),
    "head": (HIDDEN, SYMBOLS),
}


@braze.function(seen="i64[steps, batch]", wanted="i64[steps, batch, 1]", **WEIGHTS)
def cross_entropy(seen, wanted, embedding, w, r, bias, head):
    states, _, _ = embedding[seen].lstm(w, r, bias, given=("bias",))
    return {"loss": -(states @ head).log_softmax().gather_elements(wanted, 2).mean()}


def train(updates=200, rate=0.02):
    """Adam, on a new batch each time. Yields the loss before each update."""
    rng = np.random.default_rng(0)
    weights = {name: rng.normal(0, 0.2, shape).astype("f4") for name, shape in WEIGHTS.items()}
    mean, square = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    step = braze.compile(braze.grad(cross_entropy, wrt=list(weights)))
    for n in range(1, updates + 1):
        seen = rng.integers(SYMBOLS, size=(12, 32))
        wanted = np.pad(seen[:-DELAY], [(DELAY, 0), (0, 0)])[..., None]
        loss, *gradients = step(seen=seen, wanted=wanted, **weights)
        for name, g in zip(weights, gradients, strict=True):
            mean[name] = 0.9 * mean[name] + 0.1 * g
            square[name] = 0.99 * square[name] + 0.01 * g * g
            scale = np.sqrt(square[name] / (1 - 0.99**n)) + 1e-8
            weights[name] -= rate * mean[name] / (1 - 0.9**n) / scale
        yield float(loss)


if __name__ == "__main__":
    for update, loss in enumerate(train()):
        if update % 25 == 0:
            print(f"update {update:3}: loss {loss:.4f}")
