from . import losses as losses
from .calculus import directional_derivative as directional_derivative
from .calculus import taylor as taylor
from .comparison.compare import compare as compare
from .comparison.results import Comparison as Comparison
from .losses import loss as loss
from .objectives.problem import Problem as Problem
from .optimizers.base import Optimizer as Optimizer
from .optimizers.bracketing import Exact as Exact
from .optimizers.bracketing import Wolfe as Wolfe
from .optimizers.descent import Descent as Descent
from .optimizers.descent import GradientDescent as GradientDescent
from .optimizers.descent import Newton as Newton
from .optimizers.lbfgs import LBFGS as LBFGS
from .optimizers.steps import Armijo as Armijo
from .optimizers.steps import StepRule as StepRule
from .regression.fit import Fit as Fit
from .regression.fit import fit as fit
from .solving.minimize import minimize as minimize
from .solving.progress import Stop as Stop
from .solving.result import ConvergenceWarning as ConvergenceWarning
from .solving.result import Result as Result
from .solving.result import Status as Status

__version__: str
