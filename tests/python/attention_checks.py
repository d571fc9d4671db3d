"""Holds attention to plain products in f64, and to the error of PyTorch's own."""

import math

import torch


def repeated(x, like):
    """Each shared head, once for each head of `like` that shares it."""
    return x.repeat_interleave(like.shape[0] // x.shape[0], 0)


def scale_of(problem):
    return problem.options.get("scale", problem.q.shape[3] ** -0.5)


def scores_of(problem, number, products):
    """One sequence's [heads, queries, keys], with -inf where a key is hidden."""
    options, sequence = problem.options, problem.sequences[number]
    heads, queries, keys = products.shape

    def own(x):
        return x.expand(*problem.q.shape[:3], problem.k.shape[2])[*sequence.rows, sequence.keys]

    def indices(count):
        return torch.arange(count, device=products.device)

    p, key = indices(queries)[:, None] + keys - queries, indices(keys)
    place = number, indices(heads)[:, None, None], p, key, *map(own, options.get("extras", []))
    scores = products * scale_of(problem)
    if cap := options.get("soft_cap"):
        scores = cap * torch.tanh(scores / cap)
    if "bias" in options:
        scores = scores + own(options["bias"]).to(scores.dtype)
    if "score" in options:
        scores = options["score"](scores, *place)
    seen = key > p - options.get("window", queries + keys)
    seen = seen & (key <= p) if options.get("causal") else seen
    seen = seen & own(options["mask"]) if "mask" in options else seen
    seen = seen & options["visible"](*place) if "visible" in options else seen
    return scores.masked_fill(~seen, -math.inf)


def weights_of(problem, number, q, k):
    scores = scores_of(problem, number, q @ repeated(k, q).mT)
    is_empty = (scores == -math.inf).all(-1, keepdim=True)
    return scores.masked_fill(is_empty, 0).softmax(-1).masked_fill(is_empty, 0)


def by_products(problem, number, q, k, v):
    return weights_of(problem, number, q, k) @ repeated(v, q)


def by_pytorch(problem, number, q, k, v):
    """Its fused attention, if that can express the problem."""
    zeros = q.new_zeros(*q.shape[:2], k.shape[1])
    if "soft_cap" in problem.options or "score" in problem.options or zeros.numel() == 0:
        return by_products(problem, number, q, k, v)
    added = scores_of(problem, number, zeros)
    is_empty = (added == -math.inf).all(-1, keepdim=True)
    operands = q, repeated(k, q), repeated(v, q), added.masked_fill(is_empty, 0)
    attend = torch.nn.functional.scaled_dot_product_attention
    result = attend(*(x[None].contiguous() for x in operands), scale=scale_of(problem))
    return result[0].masked_fill(is_empty, 0)


def reference(problem, attend, dtype, gradient):
    """The result and the three gradients, with each sequence taken by `attend`."""
    operands = [x.to(dtype, copy=True).requires_grad_() for x in (problem.q, problem.k, problem.v)]
    q, k, v = operands
    result = q.new_zeros(gradient.shape)
    for number, at in enumerate(problem.sequences):
        result[at.rows] = attend(problem, number, q[at.rows], k[at.cached], v[at.cached])
    return result.detach(), *torch.autograd.grad(result, operands, gradient.to(dtype))


def magnitudes(problem, gradient):
    """The log-sum-exp, and what the terms of the result and of each gradient add up to unsigned.

    No derivative of a score function here is over 1.
    """
    q, k, v, gradient = (x.double() for x in (problem.q, problem.k, problem.v, gradient))
    logs = q.new_full(q.shape[:3], -math.inf)
    sizes = [torch.zeros_like(x) for x in (gradient, q, k, v)]
    for number, at in enumerate(problem.sequences):
        query, outer = q[at.rows], gradient[at.rows].abs()
        key, value = repeated(k[at.cached], query), repeated(v[at.cached], query).abs()
        logs[at.rows] = scores_of(problem, number, query @ key.mT).logsumexp(-1)
        weights, pulls = weights_of(problem, number, query, key), outer @ value.mT
        changes = weights * (pulls + (weights * pulls).sum(-1, True)) * abs(scale_of(problem))
        sizes[0][at.rows], sizes[1][at.rows] = weights @ value, changes @ key.abs()
        for size, terms in (sizes[2], changes.mT @ query.abs()), (sizes[3], weights.mT @ outer):
            size[at.cached] = terms.unflatten(0, (k.shape[1], -1)).sum(1)
    return logs, sizes


def check(problem, *, backward=None, **more):
    """With the options `backward`, it checks the gradients too.

    A factor and a result are each rounded once, and a score's own error adds a little.
    """
    dtype, gradient = problem.q.dtype, problem.draw_gradient()
    result, logs = problem.run(**more)
    got = [result, *([] if backward is None else problem.run_backward(gradient, **backward))]
    wanted = reference(problem, by_products, torch.float64, gradient)
    wanted_logs, sizes = magnitudes(problem, gradient)
    # The fast tanh of 16-bit dtypes is within 2^-11.
    slack = 2e-5 + (dtype != torch.float32) * problem.options.get("soft_cap", 0) * 2**-11
    torch.testing.assert_close(logs.double(), wanted_logs, rtol=1e-5, atol=slack, msg=str(problem))
    # Only on a GPU does PyTorch keep 16 bits, as a fused kernel must.
    narrow = torch.bfloat16 if dtype == torch.float32 else dtype
    peers = reference(problem, by_pytorch, narrow, gradient) if result.is_cuda else [None] * 4
    if result.is_cuda and not all(x.isfinite().all() for x in peers):  # Some masks break it.
        peers = reference(problem, by_products, narrow, gradient)
    for name, own, exact, size, peer in zip("OQKV", got, wanted, sizes, peers, strict=False):
        error = (own.double() - exact).abs()
        bound = (torch.finfo(dtype).eps + 2 * slack) * size + 2e-6
        assert (error <= bound).all(), f"{name}: {(error / bound).max():.2f} bounds: {problem}"
        if peer is not None:
            allowed = 2 * (peer.double() - exact).norm() + 2e-5 * size.norm()
            assert error.norm() <= allowed, (
                f"{name}: {error.norm() / allowed:.2f} of PyTorch's twice: {problem}"
            )
