"""Ops of object detection. A box is four numbers: (x1, y1, x2, y2)."""
