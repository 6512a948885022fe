"""This package trains networks: it holds graphs as arrays, the ops, backbones, losses, objectives and the loop."""
