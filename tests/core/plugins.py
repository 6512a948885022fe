"""These are losses and torch modules such as a user might write."""

import random
from types import SimpleNamespace

import numpy as np
import torch
from torch_geometric.nn import GCNConv, SGConv


class Net(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.first, self.second = GCNConv(in_channels, 8), GCNConv(8, out_channels)
        self.norm, self.dropout = torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.3)

    def forward(self, x, edge_index):
        return self.second(self.dropout(self.norm(self.first(x, edge_index)).relu()), edge_index)


class WrongShape(Net):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index)[:, :1]


def cross_entropy(logits):
    return -logits.log_softmax(1)


def one_number(logits):
    return logits.sum()


def trimmed(logits):
    log_p = logits.log_softmax(1)
    confidence = log_p.amax(1).detach()
    return -log_p * (confidence >= confidence.quantile(0.3))[:, None]


def jittered(logits):
    return cross_entropy(logits + torch.randn_like(logits) * random.random() * np.random.rand())


class _WarmingUp:
    calls = 0

    def __call__(self, logits):
        self.calls += 1
        return cross_entropy(logits) * min(1, self.calls / 5)


warming_up = _WarmingUp()


class Plain(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.conv = GCNConv(in_channels, out_channels)
        self.setup(in_channels)

    def setup(self, width):
        pass

    def before(self, x):
        return x

    def forward(self, x, edge_index):
        return self.conv(self.before(x), edge_index)


class Projected(Plain):
    def setup(self, width):
        self.projection, self.more = torch.randn(width, width), {"shifts": [torch.randn(width)]}

    def before(self, x):
        return x @ self.projection + self.more["shifts"][0]


class Drawn(Plain):
    """Draws from Python's and NumPy's generators, into places that cannot be saved."""

    def setup(self, width):
        order, scale = random.sample(range(width), width), 1 + np.random.rand()
        self.shuffle = lambda x: scale * x[:, order]

    def before(self, x):
        return self.shuffle(x)


class Unseeded(Plain):
    def setup(self, width):
        self.scales = np.random.default_rng().uniform(1, 2, width).astype(np.float32)

    def before(self, x):
        return x * torch.from_numpy(self.scales)


class Buffered(Plain):
    def setup(self, width):
        self.register_buffer("seen", torch.zeros(1))
        self.register_buffer("mean", torch.zeros(width), persistent=False)
        self.register_buffer("queue", torch.zeros(0))

    def before(self, x):
        if self.training:
            self.seen = self.seen + 1
            self.mean.lerp_(x.mean(0), 0.1)
            self.queue = torch.cat([self.queue, self.conv.bias.detach()[:1]])
        return (x - self.mean) * (1 + self.seen / 10) + self.queue.sum()


class Counting(Plain):
    def setup(self, width):
        self.steps, self.calls, self.history, self.average = 0, 0, [], None

    def before(self, x):
        self.calls += 1
        if self.training:
            self.steps += 1
            self.history.append(self.conv.bias[0].item())
            self.average = x.mean(0) if self.average is None else 0.9 * self.average
        shift = 0 if self.average is None else self.average
        return x * (self.steps / 5 + self.calls / 20) + sum(self.history) + shift


class Tied(Plain):
    def setup(self, width):
        self.first, self.second = torch.nn.Linear(width, width), torch.nn.Linear(width, width)
        self.second.weight = self.first.weight
        self.biases = [self.first.bias]

    def before(self, x):
        return self.second(self.first(x).tanh()) + self.biases[0]


class Late(Plain):
    """A parameter that gets no gradient at first, and is clipped in place."""

    def setup(self, width):
        self.gain, self.steps = torch.nn.Parameter(torch.ones(width)), 0

    def before(self, x):
        self.steps += self.training
        self.gain.data = self.gain.data.clamp(max=1.05)
        return x * self.gain if self.steps > 3 else x


class Initialised(Plain):
    """Sets a parameter from the first input that it sees."""

    def setup(self, width):
        self.gain, self.ready = torch.nn.Parameter(torch.ones(width)), False

    def before(self, x):
        if not self.ready:
            self.gain.data, self.ready = 1 / x.std(0), True
        return x * self.gain


class Cached(Plain):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        self.smooth, self.conv = SGConv(in_channels, 8, cached=True), GCNConv(8, out_channels, cached=True)

    def forward(self, x, edge_index):
        return self.conv(self.smooth(x, edge_index), edge_index)


class CachedDropout(Cached):
    def forward(self, x, edge_index):
        return super().forward(torch.nn.functional.dropout(x, 0.5, self.training), edge_index)


class Hiding(Plain):
    def setup(self, width):
        self.notes = SimpleNamespace(steps=0)

    def before(self, x):
        self.notes.steps += self.training
        return x * self.notes.steps


class InPlace(Plain):
    def before(self, x):
        return x.mul_(0.9)


class Pair(Plain):
    def forward(self, x, edge_index):
        return super().forward(x, edge_index), x
