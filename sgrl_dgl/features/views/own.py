"""The view of a node's own features: through a small network, and as they are given."""

from torch import Tensor

from sgrl_dgl.features.views.base import ColumnBlock, EncoderView, FeatureQuality


class OwnView(EncoderView):
    name = "own"
    BLOCKS = (
        ColumnBlock("learned", share=11, weight=0.8),
        ColumnBlock("given", share=8, weight=0.55),
    )

    def fit(self, quality: FeatureQuality) -> None:
        """Columns that the given features can't fill go to the learned block."""
        given_width = min(self.block_widths[1], quality.width)
        self.block_widths = [self.width - given_width, given_width]
        learned_weight, given_weight = self.block_weights
        self.block_weights = [
            learned_weight * quality.weight_factor,
            given_weight * quality.weight_factor * quality.heterophily_factor,
        ]

    def transform(self, encoded: Tensor, features: Tensor) -> list[Tensor]:
        given_width = self.block_widths[1]
        return [encoded, features[:, :given_width]]  # The leading directions come first.
