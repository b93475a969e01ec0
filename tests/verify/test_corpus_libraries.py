"""PyTorch's and JAX's own CPU kernels pass in 16 bits, and faults among them do not."""

from functools import partial

import numpy as np
import pytest

import tensorbench as tb
from verify import corpus
from verify.test_corpus import refused_by_timeit, why_wrong

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ticking_clock")]


class Torch:
    """Each operation's method gives its honest variants, and then a fault."""

    def __init__(self):
        self.torch = pytest.importorskip("torch")

    def array(self, x):
        return self.torch.from_numpy(x.astype(np.float32)).to(getattr(self.torch, x.dtype.name))

    def softmax(self):
        def eager(x):
            e = (x - x.amax(1, keepdim=True)).exp()
            return e / e.sum(1, keepdim=True)

        return {"eager": eager, "fused": lambda x: x.softmax(1), "fault": lambda x: x.softmax(0)}

    def attention(self):
        torch, backends = self.torch, self.torch.nn.attention.SDPBackend

        def eager(q, k, v):
            future = torch.ones(len(q), len(k), dtype=bool).triu(1)
            return (q @ k.T * q.shape[1] ** -0.5).masked_fill(future, -np.inf).softmax(1) @ v

        def fused(backend, *qkv, **keywords):
            attend = torch.nn.functional.scaled_dot_product_attention
            with torch.nn.attention.sdpa_kernel(backend):
                return attend(*(x[None, None] for x in qkv), is_causal=True, **keywords)[0, 0]

        return {
            "eager": eager,
            "math": partial(fused, backends.MATH),
            "flash": partial(fused, backends.FLASH_ATTENTION),
            "fault": partial(fused, backends.MATH, scale=32**-0.5),
        }

    def rms_norm(self):
        def normalised(x):
            return x * (x.pow(2).mean(1, keepdim=True) + corpus.EPSILON).rsqrt()

        functional = self.torch.nn.functional
        return {
            "eager": lambda x, w: normalised(x) * w,
            "rounded before the weight": lambda x, w: normalised(x.float()).to(x.dtype) * w,
            "fused": lambda x, w: functional.rms_norm(x, w.shape, w, corpus.EPSILON),
            "fault": lambda x, w: functional.layer_norm(x, w.shape, w),
        }


class Jax:
    def __init__(self):
        self.jax = pytest.importorskip("jax")

    def array(self, x):
        return self.jax.device_put(x.copy(), self.jax.devices("cpu")[0])

    def softmax(self):
        softmax = self.jax.nn.softmax
        return {"eager": softmax, "jit": self.jax.jit(softmax), "fault": partial(softmax, axis=0)}

    def attention(self):
        jax = self.jax

        def plain(q, k, v, diagonal=0):
            seen = np.tri(len(q), k=diagonal, dtype=bool)
            return jax.nn.softmax(jax.numpy.where(seen, q @ k.T * q.shape[1] ** -0.5, -np.inf)) @ v

        def fused(*qkv):
            heads = (x[:, None].astype(np.float32) for x in qkv)
            return jax.nn.dot_product_attention(*heads, is_causal=True)[:, 0].astype(qkv[0].dtype)

        fault = partial(plain, diagonal=1)
        return {"plain": jax.jit(plain), "fused": jax.jit(fused), "fault": jax.jit(fault)}

    def rms_norm(self):
        def plain(x, w):
            return x * self.jax.lax.rsqrt((x * x).mean(1, keepdims=True) + corpus.EPSILON) * w

        return {"eager": plain, "jit": self.jax.jit(plain), "fault": lambda x, w: plain(x, 1 + w)}


@pytest.mark.parametrize("dtype", corpus.DTYPES[1:])
@pytest.mark.parametrize(
    ("name", "operation"),
    [
        ("softmax", corpus.Softmax()),
        ("attention", corpus.Attention()),
        ("rms_norm", corpus.RmsNorm()),
    ],
)
@pytest.mark.parametrize("make_library", [Torch, Jax])
def test_verdicts(make_library, name, operation, dtype):
    library = make_library()
    variants = getattr(library, name)()

    def on_numpy_arrays(function):
        return lambda *arrays: function(*map(library.array, arrays))

    problem = operation.problem(dtype)
    reasons = {key: why_wrong(problem, on_numpy_arrays(one)) for key, one in variants.items()}
    assert [key for key, reason in reasons.items() if reason] == ["fault"], reasons

    arguments = [library.array(x) for x in operation.arguments(tb.Tensor((), dtype).dtype)]
    for reference in None, next(iter(variants.values())):
        reasons = refused_by_timeit(variants, *arguments, reference=reference)
        assert list(reasons) == ["fault"], reasons
