"""Ops of object detection."""

from jaxops._ops.detection.coding import box_coder
from jaxops._ops.detection.deformable import deform_conv2d
from jaxops._ops.detection.regions import roi_align
from jaxops._ops.detection.suppression import nms

__all__ = ["box_coder", "deform_conv2d", "nms", "roi_align"]
