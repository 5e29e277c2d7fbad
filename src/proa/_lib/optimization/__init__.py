"""An optimizer's step: the rules for one parameter, and the one op that applies them to all."""
