"""LU factors and what they solve. Batched, real or complex; half types are computed in float32."""
