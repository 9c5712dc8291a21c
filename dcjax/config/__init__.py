"""Settings and their checks. Code below `workflows` never sees a `ConfigDict`."""

from dcjax.config.defaults import base_config
from dcjax.config.loading import load_config

__all__ = ["base_config", "load_config"]
