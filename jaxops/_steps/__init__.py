"""Steps that several families use, and the functions by which they call them."""
