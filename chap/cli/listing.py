"""`chap list`"""

from inspect import cleandoc

from chap.cli.options import Plugins


def list_all(plugins: Plugins = None) -> None:
    """List every component and recipe, a line each."""
    from chap.decode import Decoder
    from chap.linearize import Form
    from chap.masks import MaskPolicy
    from chap.models import Adapter, Backbone
    from chap.tasks import Task
    from chap.train import Recipe, builtin_recipes

    families = {
        "task": Task.kinds(),
        "backbone": Backbone.kinds(),
        "form": Form.kinds(),
        "mask": MaskPolicy.kinds(),
        "adapter": Adapter.kinds(),
        "decoder": Decoder.kinds(),
    }
    rows = [
        (family, kind, cleandoc(component.__doc__ or "").partition("\n")[0])
        for family, kinds in families.items()
        for kind, component in kinds.items()  # type: ignore[attr-defined]
    ]
    rows += [("recipe", name, Recipe.load(name).description) for name in builtin_recipes()]
    width = max(len(kind) for _, kind, _ in rows)
    for family, kind, summary in rows:
        print(f"{family:<9} {kind:<{width}}  {summary}")
