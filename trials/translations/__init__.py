"""The proof of the translations, op by op: each call is saved by Paddle, and loaded here."""
