"""SGRL's networks and losses: He, Shan, Zhao, Zhang, Wang and Zhang, "Exploitation of a Latent
Mechanism in Graph Contrastive Learning: Representation Scattering", NeurIPS 2024."""

from torch import Tensor, nn

from sgrl_dgl import ops
from sgrl_dgl.errors import InputError
from sgrl_dgl.nn.alignment import alignment_loss, ema_update
from sgrl_dgl.nn.batch import Batch


class SGRLModel(nn.Module):
    """The paper's two encoders and its predictor as one module, for a training loop of your own.

    The scattering loss trains the target encoder. The alignment loss trains the online encoder and
    the predictor.

    Parameters
    ----------
    online, target : torch modules
        Two encoders that share no parameters. Each is called as `encoder(graph, features)`.
    predictor : torch module
        It maps an embedding to the target's, and must treat each row alone.
    momentum : float, default 0.99
        The share of its own weights that the target keeps in `after_step`.

    Examples
    --------
    >>> import scipy.sparse as sp, torch
    >>> from sgrl_dgl.nn import Batch, Encoder, Predictor
    >>> batch = Batch.from_graph(sp.eye_array(5, k=1), torch.rand(5, 3))
    >>> model = SGRLModel(Encoder(3, 8), Encoder(3, 8), Predictor(8, 8))
    >>> optimiser = torch.optim.Adam(model.parameters())
    >>> sum(model.loss(batch).values()).backward()
    >>> optimiser.step()
    >>> model.after_step()
    >>> model.embed(batch).shape
    torch.Size([5, 8])
    """

    def __init__(
        self, online: nn.Module, target: nn.Module, predictor: nn.Module, momentum: float = 0.99
    ) -> None:
        super().__init__()
        if set(online.parameters()) & set(target.parameters()):
            raise InputError("the two encoders share parameters; build a new module for each")
        self.online = online
        self.target = target
        self.predictor = predictor
        self.momentum = momentum

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the batch's "alignment" and "scattering" losses. Minimise their sum."""
        h_target = self.target(*batch.encoder_input())
        h_topology, scattering = self.tcm_scatter(batch, h_target)
        alignment = batch.average(alignment_loss(self.predictor, h_topology, h_target))
        return {"alignment": alignment, "scattering": scattering}

    def tcm_scatter(self, batch: Batch, h_target: Tensor) -> tuple[Tensor, Tensor]:
        """Return Â^k H + H for the online encoder's H, and the scattering loss of `h_target`."""
        h_online = self.online(batch.layers, batch.features)
        hops = len(batch.topology)
        return ops.tcm_scatter(batch.topology, h_online, h_target, hops, average=batch.average)

    def after_step(self) -> None:
        """Move the target's weights toward the online encoder's. Call it after each step."""
        ema_update(self.target, self.online, self.momentum)

    def embed(self, batch: Batch) -> Tensor:
        """Return the embeddings Â^k H + H of the batch's nodes: [nodes, hidden_dim]."""
        h_online = self.online(batch.layers, batch.features)
        return ops.tcm(batch.topology, h_online, len(batch.topology))
