"""Lets Python branch and loop on variables while a model is exported, by running it from rewritten source.

`source` puts calls of `statements` and `expressions` in a function, which do as Python would unless they meet a
variable. Nothing is rewritten for a model that can be traced as it is, or for one that only runs.
"""

from proa._lib.programs.rewriting.callees import called, rewriting

__all__ = ["called", "rewriting"]
