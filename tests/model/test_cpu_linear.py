import torch
from torch.nn import functional

from model.cpu_linear import dot_products, linear


def test_values_and_gradients_are_those_of_torch():
    torch.manual_seed(0)
    leaves = [
        torch.randn(shape, requires_grad=True) for shape in ((3, 21, 256), (300, 256), (300,))
    ]
    upstream = torch.randn(300, 20, 3).permute(2, 1, 0)
    results = []
    for function in (linear, functional.linear):
        output = function(leaves[0][:, 1:], *leaves[1:])
        results.append((output, *torch.autograd.grad(output, leaves, upstream)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_dot_products_of_interleaved_rows():
    rows = torch.randn(2, 401, 400, generator=torch.Generator().manual_seed(0))
    first, second = rows[:, ::2], rows[:, 1::2]
    torch.testing.assert_close(dot_products(first, second), first @ second.mT, atol=1e-4, rtol=1e-4)
