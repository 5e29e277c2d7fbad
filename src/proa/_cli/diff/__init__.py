"""`proa diff`: runs a script on two frameworks, and says where their numbers part."""
