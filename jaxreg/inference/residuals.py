from jaxreg.inference.batches import Batches, BatchTerms as Terms  # noqa
from jaxreg.inference.scores import straight_shares  # noqa
