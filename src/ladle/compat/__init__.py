"""Drop-ins: the names and arguments of PyG, PGL, MXNet and MindSpore, on Ladle's core."""
