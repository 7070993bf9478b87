"""What several families of ops share: division, ties, norms, gathers, loops and workarounds."""
