"""Convolution in NumPy, as the oracle of Kiln's."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def windows(x, taps, stride=1, padding=0, padding_after=None, dilation=1, fill=0):
    """For [N, C, *space], what each result's taps read, as [N, C, *results, *taps]."""
    axes = len(taps)
    after = padding if padding_after is None else padding_after
    stride, padding, after, dilation = (
        np.broadcast_to(numbers, axes) for numbers in (stride, padding, after, dilation)
    )
    padded = np.pad(x, [(0, 0), (0, 0), *zip(padding, after, strict=True)], constant_values=fill)
    spans = (np.array(taps) - 1) * dilation + 1
    every = sliding_window_view(padded, tuple(spans), tuple(range(2, 2 + axes)))
    return every[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def convolve(x, weights, groups=1, **window):
    """Of [N, C, *space] by [K, C / groups, *taps], in f64."""
    taps = weights.shape[2:]
    reads = np.split(windows(x.astype("f8"), taps, **window), groups, axis=1)
    filters = np.split(weights.astype("f8"), groups)
    tap_axes = list(range(-len(taps), 0))
    sums = [
        np.tensordot(read, each, ([1, *tap_axes], [1, *tap_axes]))
        for read, each in zip(reads, filters, strict=True)
    ]
    return np.moveaxis(np.concatenate(sums, axis=-1), -1, 1)
