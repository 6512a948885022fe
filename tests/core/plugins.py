"""What a user might write."""

import torch
from torch_geometric.nn import GCNConv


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
