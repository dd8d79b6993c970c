"""The PyTorch back end. Only `models` and `training` import PyTorch, so that tokenizing starts quickly."""
