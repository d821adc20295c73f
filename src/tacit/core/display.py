"""Values that draw themselves in a notebook."""

from typing import Any

from tacit.core.registry import VIEWS


class Displayed:
    """IPython asks for both forms. `registry.VIEWS` has its view, under its class's name."""

    def _repr_html_(self) -> str:
        return str(_view(self).html())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return dict(_view(self).bundle())


def _view(value: Displayed) -> Any:
    name = next(cls.__name__ for cls in type(value).__mro__ if Displayed in cls.__bases__)
    return VIEWS.find(name)(value)
