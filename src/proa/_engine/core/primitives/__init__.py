"""The primitives, by topic. Everything else is composed from them."""
