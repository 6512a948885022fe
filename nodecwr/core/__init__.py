"""Training: graphs as arrays, ops, backbones, losses, objectives and the one loop."""
