"""Batched factorisations, solvers and determinants, real or complex. Half types use float32."""
