"""The SPGP (FITC) likelihood of Snelson and Ghahramani (2006), and its gradient in closed form.

With Kuu = LLᵀ, V = L⁻¹Kuf, Λ = diag(σf² + σn² − ΣV²), B = I + VΛ⁻¹Vᵀ, m = B⁻¹VΛ⁻¹y and α = Λ⁻¹(y − Vᵀm):

    −ln p(y) = ½(ln|B| + Σ ln Λ + yᵀα + N ln 2π)

Every tensor has a leading axis of independent problems. Rows are visited in chunks in their own
precision; the M × M factorisations are in float64.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from .exponents import LOWEST_EXPONENT
from .products import Triangle, add_lower_product, inverse_cholesky, mirrored, product

JITTER = 1e-4  # of σf², on the diagonal of Kuu: keeps L⁻¹ within the reach of float32
_CHUNK_ROWS = 1200  # not a power of two, whose strides collide in the cache
_KEPT_ELEMENTS = 40_000_000  # of Kuf and of V between the two passes; the rest is computed again


class Parameters(NamedTuple):
    """What the likelihood depends on, or its gradient. P problems, M pseudo-inputs, D inputs."""

    pseudo_inputs: Tensor  # P × M × D
    length_scales: Tensor  # P × 1 × D
    signal: Tensor  # σf², P × 1 × 1
    noise: Tensor  # σn², P × 1 × 1


class _Chunk(NamedTuple):
    inputs: Tensor  # scaled, n × D
    targets: Tensor  # 1 × n
    kernel: Tensor  # Kuf, M × n
    whitened: Tensor  # V, M × n
    precision: Tensor  # Λ⁻¹, 1 × n


def _half_norms(points: Tensor) -> Tensor:
    return points.square().sum(2, keepdim=True).mul_(0.5)


def _kernel(extended_pseudo_inputs: Tensor, inputs: Tensor) -> Tensor:
    """The whole exponent, to base 2, is one product: [z, ln σf² − ½|z|², −1] / ln 2 · [x, 1, ½|x|²]."""
    half_norms = _half_norms(inputs)
    extended = torch.cat([inputs, torch.ones_like(half_norms), half_norms], dim=2)
    return product(extended_pseudo_inputs, extended.mT).clamp_(min=LOWEST_EXPONENT).exp2_()


class Solution:
    """The process conditioned on rows `x` (P × N × D) and `y` (P × N).

    `strictness` multiplies σf² − ΣV² in Λ. At 1 this is the SPGP; less gives the easier problems that
    lead up to it.
    """

    def __init__(
        self,
        parameters: Parameters,
        x: Tensor,
        y: Tensor,
        *,
        keep_chunks: bool = False,
        strictness: float = 1.0,
    ) -> None:
        self._parameters, self._x, self._y, self._strictness = parameters, x, y[:, None], strictness
        self._pseudo_inputs = parameters.pseudo_inputs / parameters.length_scales
        exact = self._pseudo_inputs.double()
        offsets = parameters.signal.double().log() - _half_norms(exact)
        extended = torch.cat([exact, offsets, torch.full_like(offsets, -1)], dim=2).div_(math.log(2))
        self._extended = extended.to(x.dtype)
        self._pseudo_kernel = _kernel(extended, exact)
        self._pseudo_kernel.diagonal(dim1=1, dim2=2).mul_(1 + JITTER)
        self._exact_whitener = inverse_cholesky(self._pseudo_kernel)
        self._whitener = self._exact_whitener.to(x.dtype)
        self._whiten = Triangle(self._whitener, upper=False)

        inner = torch.zeros_like(self._pseudo_kernel)
        projection = torch.zeros_like(offsets)
        self._log_variances, self._squares = offsets.new_zeros(2, len(x))
        self._kept: list[_Chunk] = []
        n_kept = _KEPT_ELEMENTS // (offsets.numel() * _CHUNK_ROWS) if keep_chunks else 0
        for chunk in self._chunks():
            weighted = chunk.whitened * chunk.precision
            add_lower_product(inner, weighted, chunk.whitened)
            projection += torch.bmm(chunk.targets, weighted.mT).mT
            self._log_variances -= chunk.precision.log().sum((1, 2), dtype=torch.float64)
            self._squares += (chunk.targets.square() * chunk.precision).sum((1, 2), dtype=torch.float64)
            if len(self._kept) < n_kept:
                self._kept.append(chunk)
        inner.diagonal(dim1=1, dim2=2).add_(1)
        self._inner_whitener = inverse_cholesky(inner)
        self._explained = torch.bmm(self._inner_whitener, projection)
        self._mean = torch.bmm(self._inner_whitener.mT, self._explained)

    def _chunks(self) -> Iterator[_Chunk]:
        first = len(self._kept) * _CHUNK_ROWS
        yield from self._kept
        _, length_scales, signal, noise = self._parameters
        for start in range(first, self._x.shape[1], _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            inputs = self._x[:, rows] / length_scales
            kernel = _kernel(self._extended, inputs)
            whitened = self._whiten @ kernel
            unexplained = (signal - whitened.square().sum(1, keepdim=True)).clamp_(min=0)
            precision = noise.add(unexplained, alpha=self._strictness).reciprocal_()
            yield _Chunk(inputs, self._y[:, :, rows], kernel, whitened, precision)

    def misfit(self) -> Tensor:
        """yᵀα / N: the factor on both variances that would maximise the likelihood."""
        return (self._squares - self._explained.square().sum((1, 2))) / self._x.shape[1]

    def objective(self, variance_factor: float = 1.0) -> Tensor:
        """−ln p(y) of each problem in nats a row, with σf² and σn² multiplied by `variance_factor`."""
        log_determinant = self._log_variances - 2 * self._inner_whitener.diagonal(dim1=1, dim2=2).log().sum(1)
        constant = math.log(math.tau * variance_factor)
        return 0.5 * (log_determinant / self._x.shape[1] + self.misfit() / variance_factor + constant)

    def weights(self) -> Tensor:
        """L⁻ᵀm (P × M): the predictive mean is K*u times this."""
        return torch.bmm(self._exact_whitener.mT, self._mean)[:, :, 0]

    def whiteners(self) -> tuple[Tensor, Tensor]:
        """The inverse Cholesky factors of Kuu and B, which predictive variances need."""
        return self._exact_whitener, self._inner_whitener

    def errors(self) -> Tensor:
        """Targets less their predictive means (P × N)."""
        mean = self._mean.to(self._x.dtype).mT
        return torch.cat([c.targets - torch.bmm(mean, c.whitened) for c in self._chunks()], dim=2)[:, 0]

    def gradient(self) -> Parameters:
        """∂(−ln p)/∂parameters, summed over the rows.

        With w = ½(Λ⁻¹ − ΣV∘(B⁻¹V)Λ⁻² − α²) and 2G = B⁻¹VΛ⁻¹ − mαᵀ − 2V diag(w), the gradient is 2L⁻ᵀG
        for Kuf and −L⁻ᵀ(GVᵀ)L⁻¹ for Kuu, where 2GVᵀ = I − B⁻¹ − mmᵀ − 2V diag(w)Vᵀ is symmetric.
        """
        _, length_scales, signal, _ = self._parameters
        pseudo_inputs = self._pseudo_inputs
        mean = self._mean.to(pseudo_inputs.dtype)
        inner_whitener = self._inner_whitener.to(pseudo_inputs.dtype)
        inner_inverse = Triangle(inner_whitener.mT, upper=True) @ inner_whitener
        unwhiten = Triangle(self._whitener.mT, upper=True)

        # Sums over the rows of S = Kuf ∘ ∂/∂Kuf: S x, S 1, 1ᵀS x², and of 2w.
        pull, mass = torch.zeros_like(pseudo_inputs), torch.zeros_like(mean)
        spread, diagonal = torch.zeros_like(length_scales), torch.zeros_like(signal)
        core = torch.baddbmm(inner_inverse, mean, mean.mT)
        for inputs, targets, kernel, whitened, precision in self._chunks():
            solved = product(inner_inverse, whitened).mul_(precision)
            alpha = (targets - torch.bmm(mean.mT, whitened)).mul_(precision)
            leverage = (whitened * solved).sum(1, keepdim=True)
            twice_w = (1 - leverage).mul_(precision).sub_(alpha.square())
            weighted = whitened * (self._strictness * twice_w)
            add_lower_product(core, weighted, whitened)
            sensitivity = (unwhiten @ solved.sub_(weighted).addcmul_(mean, alpha, value=-1)).mul_(kernel)
            pull += product(sensitivity, inputs)
            mass += sensitivity.sum(2, keepdim=True)
            spread.baddbmm_(sensitivity.sum(1, keepdim=True), inputs.square())
            diagonal += twice_w.sum(2, keepdim=True)

        # The same for Kuu, whose pseudo-inputs stand on both sides: this is 2 Kuu ∘ ∂/∂Kuu.
        core.diagonal(dim1=1, dim2=2).sub_(1)
        half_way = (unwhiten @ mirrored(core)).mT.contiguous()
        sensitivity = (unwhiten @ half_way).mul_(self._pseudo_kernel.to(core.dtype))
        own_mass = sensitivity.sum(2, keepdim=True)
        toward = (
            product(sensitivity, pseudo_inputs).add_(pull).addcmul_(mass + own_mass, pseudo_inputs, value=-1)
        )
        scales = spread - ((toward + pull) * pseudo_inputs).sum(1, keepdim=True)
        noise = 0.5 * diagonal
        return Parameters(
            pseudo_inputs=toward.div_(length_scales),
            length_scales=scales.div_(length_scales),
            signal=(mass + 0.5 * own_mass).sum(1, keepdim=True) / signal + self._strictness * noise,
            noise=noise,
        )
