"""Decoding of tag sequences."""

from proa.text._viterbi import ViterbiDecoder, viterbi_decode

__all__ = ["ViterbiDecoder", "viterbi_decode"]
