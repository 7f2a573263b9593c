"""The view of a node's neighbourhood: SGRL's own embedding, Â^k H + H with H from a GCN."""

from torch import Tensor

from sgrl_dgl.features.views.base import ColumnBlock, EncoderView, FeatureQuality


class NeighbourhoodView(EncoderView):
    name = "neighbourhood"
    BLOCKS = (
        ColumnBlock(
            "neighbourhood",
            share=9,
            weight=0.8,
            share_without_features=4,
            weight_without_features=0.5,
        ),
    )

    def fit(self, quality: FeatureQuality) -> None:
        self.block_weights[0] *= quality.weight_factor

    def transform(self, encoded: Tensor, features: Tensor) -> list[Tensor]:
        return [encoded]
