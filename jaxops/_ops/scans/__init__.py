"""Cumulative sums and products. Half types are accumulated in float32."""
