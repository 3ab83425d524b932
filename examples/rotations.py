"""Augments 3-D volumes in a tf.data pipeline, each with one of the 24 rotations of a cube.

Run it with `python examples/rotations.py`.
"""

import collections
import functools
import itertools

import numpy as np
import tensorflow as tf

import regraft


def rotate(volume, order, flipped):
    """Reorders the three spatial axes and reverses some. Channels may follow them."""
    return tf.reverse(tf.transpose(volume, [*order, *range(3, volume.shape.rank)]), flipped)


def rotations():
    """Of the 48 ways to reorder and reverse the axes, the half that are not mirror images."""
    for order in itertools.permutations(range(3)):
        for signs in itertools.product([1, -1], repeat=3):
            if np.linalg.det(np.diag(signs)[:, order]) > 0:
                flipped = [axis for axis in range(3) if signs[axis] < 0]
                # A partial binds its values now, where a lambda would see the loop's last ones.
                yield functools.partial(rotate, order=order, flipped=flipped)


def augment(volumes, seed=None):
    return volumes.map(regraft.random_choice(rotations(), seed=seed))


def count_orientations(copies, seed=None):
    """How often each result occurs among rotated copies of a volume with no symmetry."""
    volume = tf.reshape(tf.range(27), [3, 3, 3])
    rotated = augment(tf.data.Dataset.from_tensors(volume).repeat(copies), seed)
    batches = rotated.batch(1000).as_numpy_iterator()
    return collections.Counter(tuple(each.flat) for batch in batches for each in batch)


if __name__ == "__main__":
    counts = count_orientations(24_000, seed=0).values()
    print(f"{len(counts)} orientations, each seen {min(counts)} to {max(counts)} times in 24,000")
