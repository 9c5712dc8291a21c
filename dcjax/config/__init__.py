"""Settings. Only this package and the command line know about `ConfigDict`."""

from dcjax.config.defaults import base_config
from dcjax.config.loading import load_config

__all__ = ["base_config", "load_config"]
