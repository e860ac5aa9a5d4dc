"""Predict each node's label from its neighbours' with a jitted JAX model on padded batches.

The job may be killed at any point: run it again and it continues from its checkpoint. At the end
it writes every node's prediction to the store OUT/predictions.

python examples/jax_nodes.py path/to/NCI1 OUT
"""

import argparse
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import ladle

compilations = []


def predict(weights, batch):
    sources, targets = batch.edge_index
    around = jax.ops.segment_sum(batch.x[sources], targets, batch.num_nodes)
    return jax.nn.relu(around @ weights["hidden"]) @ weights["out"]


def loss(weights, batch):
    errors = -(jax.nn.log_softmax(predict(weights, batch)) * batch.x).sum(axis=1)
    return jnp.mean(errors, where=batch.node_mask)


@jax.jit
def train_step(weights, batch):
    compilations.append(1)
    return jax.tree.map(lambda w, slope: w - 0.1 * slope, weights, jax.grad(loss)(weights, batch))


def save(path, weights, loader):
    """The weights and the loader's place in one file, which appears whole or not at all."""
    draft = path.with_name("draft.npz")
    np.savez(draft, loader=json.dumps(loader.state_dict()), **weights)
    draft.replace(path)


def train(data, budget, checkpoint, epochs):
    loader = ladle.Loader(data, budget, shuffle=True, to="jax")
    width, rng = data[0].x.shape[1], np.random.default_rng(0)
    weights = {"hidden": rng.normal(0, 0.3, (width, 32)), "out": rng.normal(0, 0.3, (32, width))}
    if checkpoint.exists():
        weights = dict(np.load(checkpoint))
        loader.load_state_dict(json.loads(weights.pop("loader").item()))
    weights = jax.tree.map(jnp.asarray, weights)
    while loader.state_dict()["epoch"] < epochs:
        for batch, step in loader.steps():
            weights = train_step(weights, batch)
            if step.index % 10 == 5:
                save(checkpoint, weights, loader)
                print(f"saved at step {step.index} of epoch {step.epoch}", flush=True)
    return weights


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("out", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    data = ladle.read(options.path, attributes=False)
    budget = ladle.Budget.fit(data, samples=128, pad=True)
    weights = train(data, budget, options.out / "checkpoint.npz", options.epochs)

    with ladle.Writer(options.out / "predictions", overwrite=True) as writer:
        for batch, step in ladle.Loader(data, budget).steps():
            ptr = batch.ptr[: len(step.ids) + 1]
            scores = np.asarray(jax.jit(predict)(weights, batch))[: ptr[-1]]
            writer.add_batch({"sample_id": step.ids, "scores": ladle.Ragged(scores, ptr)})
    guesses = ladle.read(options.out / "predictions").column("scores").values.argmax(axis=1)
    accuracy = (guesses == data.column("x").argmax(axis=1)).mean()
    print(f"accuracy {accuracy:.3f}; the step compiled {len(compilations)} time(s)")


if __name__ == "__main__":
    main()
