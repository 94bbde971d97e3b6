"""The networks, in their fast forms. Tensors are channels last."""
