import pytest


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def torch(request):
    """PyTorch, seeded, with the CPU or a GPU as its default device."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    with torch.device(request.param):
        yield torch
