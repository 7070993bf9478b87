"""Message passing and segment reductions. An index of -1 marks padding in all of them."""
