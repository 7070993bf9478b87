"""Scans, differences and integrals along an axis. Half types are accumulated in float32."""
