"""Reductions over axes, with an optional mask. Half types are summed in float32."""
