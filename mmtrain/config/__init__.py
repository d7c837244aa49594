"""Configs: load, override, check."""

from mmtrain.config.check import check_config
from mmtrain.config.config import Config
from mmtrain.config.imports import import_custom
from mmtrain.config.openmmlab import translate
from mmtrain.config.resume import resume_mistakes

__all__ = ["Config", "check_config", "import_custom", "resume_mistakes", "translate"]
