"""Token Blurring, AttBalance and the rival reductions, as functions of tensors."""
