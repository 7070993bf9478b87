"""The workloads that the manual shows, each with the label that it has there."""

from typing import NamedTuple


class Area(NamedTuple):
    """The groups that it takes in, and the labels of the rows of its table, by their titles."""

    groups: tuple[str, ...]
    labels: dict[str, str]


_RESNET = "ResNet-50, 4 x 3 x 224 x 224"
_MOBILENET = "MobileNetV3 large, 8 x 3 x 224 x 224"
_ENCODER = "four encoder layers, 4 x 256 x 512"

AREAS = {
    "Whole models": Area(
        ("models",),
        {
            f"{_RESNET}: inference": "ResNet-50 on 4 images, inference",
            f"{_RESNET}: gradient": "ResNet-50, gradient",
            f"{_RESNET}: a training step": "ResNet-50, training step",
            f"{_MOBILENET}: inference": "MobileNetV3 large on 8 images, inference",
            f"{_MOBILENET}: gradient": "MobileNetV3 large, gradient",
            "ShuffleNetV2, 8 x 3 x 224 x 224: inference": "ShuffleNetV2 on 8 images, inference",
            f"{_ENCODER}: inference": "4 Transformer layers on 4 x 256 x 512, inference",
            f"{_ENCODER}: a training step": "4 Transformer layers, training step",
        },
    ),
    "Layers": Area(
        ("layers", "images"),
        {
            "3 x 3, 8 x 64 x 56 x 56": "`conv2d` 3 x 3, 8 x 64 x 56 x 56",
            "3 x 3, 8 x 64 x 56 x 56, channels last": "The same, channels last",
            "depthwise 3 x 3, 8 x 96 x 56 x 56": "Depthwise `conv2d`, 8 x 96 x 56 x 56",
            "depthwise 3 x 3, 8 x 96 x 56 x 56, channels last": "The same, channels last",
            "max_pool2d(3, 2, 1), 8 x 64 x 112 x 112": "`max_pool2d`, 8 x 64 x 112 x 112",
            "batch_norm in training, 16 x 64 x 56 x 56": "`batch_norm`, 16 x 64 x 56 x 56",
            "layer_norm, 4096 x 768": "`layer_norm`, 4096 x 768",
            "causal attention, 1 x 4096 x 8 x 64": "Causal attention, 4,096 tokens, 8 heads of 64",
            "lstm of width 256, 32 x 100 x 256": "`lstm`, 32 x 100 x 256",
            "embedding, 64 x 512 ids, 30,000 x 256": "`embedding`, 32,768 rows of 30,000 x 256",
            "cross_entropy, 512 x 50,000": "`cross_entropy`, 512 x 50,000",
            "sort, rows of 1024 x 2048": "`sort`, rows of 1024 x 2048",
        },
    ),
    "Graphs": Area(
        ("graphs", "messages"),
        {
            "prepared: weighted sum": "Weighted sum, prepared by `make_graph`",
            "unsorted: weighted sum": "Weighted sum, unsorted edges",
            "unsorted: mean": "Mean, unsorted edges",
            "unsorted: max": "Maximum, unsorted edges",
            "unsorted: weighted sum, 10M edges": "Weighted sum, 10 million unsorted edges",
            "send_recv, gated": "`send_recv` with a gated message",
            "GATv2, a training step": "GATv2, training step",
            "SchNet, a training step": "SchNet, training step",
        },
    ),
    "Neighbour search": Area(
        ("neighbours", "simulation"),
        {
            "knn, 100,000 in 3-D, k=16": "`knn`, 100,000 points in 3-D, k=16",
            "knn, 2,000 among 50,000 in 128-D, k=10": "`knn`, 2,000 among 50,000 in 128-D, k=10",
            "chamfer_distance, 200,000 each": "`chamfer_distance`, 200,000 points each",
            "radius_graph, 20,000 periodic": "`radius_graph`, 20,000 atoms",
            "radius_graph, 200,000 periodic": "`radius_graph`, 200,000 atoms",
            "300 steps of 3,000 atoms": "300 steps of dynamics, 3,000 atoms",
            "farthest_point_sample, 1,024 of 100,000": "`farthest_point_sample`, 1,024 of 100,000",
        },
    ),
    "Distances and small matrices": Area(
        ("distances", "matrices"),
        {
            "cdist, 8 of 1024 x 1024 x 3": "`cdist`, 8 x 1024 x 1024 pairs in 3-D",
            "cdist, 2048 x 2048 x 64": "`cdist`, 2048 x 2048 pairs in 64-D",
            "cdist, 1024 x 1024 x 768": "`cdist`, 1024 x 1024 pairs in 768-D",
            "solve, 50,000 of 8 x 8": "`solve`, 50,000 of 8 x 8",
            "det, 100,000 of 3 x 3": "`det`, 100,000 of 3 x 3",
            "svd, 100,000 of 3 x 3": "`svd`, 100,000 of 3 x 3",
            "lu, 1024 x 1024": "`lu`, one of 1024 x 1024",
        },
    ),
}

HEADLINE = {
    f"{_RESNET}: inference": "ResNet-50, inference",
    f"{_RESNET}: a training step": "ResNet-50, training step",
    f"{_MOBILENET}: inference": "MobileNetV3, inference",
    f"{_MOBILENET}: gradient": "MobileNetV3, gradient (PyTorch was not run)",
    f"{_ENCODER}: a training step": "4 Transformer layers, training step",
    "3 x 3, 8 x 64 x 56 x 56": "3 x 3 convolution",
    "depthwise 3 x 3, 8 x 96 x 56 x 56": "Depthwise convolution",
    "causal attention, 1 x 4096 x 8 x 64": "Causal attention, 4,096 tokens",
    "prepared: weighted sum": "Weighted sum over a million edges, prepared by `make_graph`",
    "GATv2, a training step": "GATv2 on a million edges, training step",
    "radius_graph, 20,000 periodic": "`radius_graph`, 20,000 periodic atoms",
    "cdist, 1024 x 1024 x 768": "`cdist`, 1024 x 1024 pairs in 768-D",
}
