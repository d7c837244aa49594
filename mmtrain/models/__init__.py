"""General models. Those of a field are in its plugin."""

from mmtrain.models.mlp import MLP

__all__ = ["MLP"]
