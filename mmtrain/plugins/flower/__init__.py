"""A federated config on real sites. Flower carries the messages; the run is the simulation's own code."""

from mmtrain.plugins.flower.server import server_app
from mmtrain.plugins.flower.site import client_app

__all__ = ["client_app", "server_app"]
