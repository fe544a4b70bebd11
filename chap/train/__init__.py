"""Training: recipes, batches, the loss and the Fabric loop."""

from chap.train.loop import Trainer
from chap.train.recipe import Recipe, builtin_recipes
from chap.train.run import Outcome, train
from chap.train.settings import Training

__all__ = ["Outcome", "Recipe", "Trainer", "Training", "builtin_recipes", "train"]
