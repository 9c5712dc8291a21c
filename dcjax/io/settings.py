"""The error for files that can be read only once the user has given a setting."""

from typing import Any

from dcjax.errors import InputError


class MissingSettingError(InputError):
    """Names the setting, so that a caller can spell it as its own flag and look for more faults.

    Attributes:
        cause: What is the matter with the files.
        setting: Its name in a role of `config.data`, such as "encoding".
        value: A value with which reading can go on.
        shown: The value to show: `value`, or a placeholder where only the user can know it.
    """

    def __init__(
        self, cause: str, setting: str, value: Any, shown: str = "", remedy: str = ""
    ) -> None:
        super().__init__(f"{cause}; {remedy}" if remedy else cause)
        self.cause, self.setting, self.value = cause, setting, value
        self.shown = shown or str(value).lower()
