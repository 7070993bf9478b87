"""Batched factorisations, solvers and matrix functions, real or complex. Half types use float32."""
