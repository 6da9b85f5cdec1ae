from gpubn._network.model import Model


def edge_signs(model: Model) -> dict[tuple[int, int], int]:  # FORWARD
    return model.edge_signs()
