import torch


class Linear(torch.nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.linear = torch.nn.Linear(in_channels, out_channels)

    def forward(self, x, edge_index):
        return self.linear(x)


class Centred(Linear):
    def forward(self, x, edge_index):
        return self.linear(x - x.mean(0))


def largest(logits):
    return logits.max(1).values


def rank(logits):
    return largest(logits).argsort().argsort()
