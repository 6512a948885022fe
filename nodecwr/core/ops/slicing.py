"""Taking the leading rows of an activation, which are the nodes that the next layer still needs."""

from torch import Tensor


def first_rows(h: Tensor, count: int) -> Tensor:
    """Return the first `count` nodes of `h`, which is (replicas, nodes, channels).

    If that is all of them it returns `h` itself, because a slice's gradient would be a new array even then.
    """
    return h if h.shape[1] == count else h[:, :count]
