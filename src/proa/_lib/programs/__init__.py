"""Static programs: variables, blocks and scopes, how calls are recorded and replayed, and model files."""
